#pragma once

#include "engine/graph.h"
#include "ops/detection/target_masks.h"

namespace yoke {

/// (targets, starts, masks[, areas]) -> [image, y, x, 1]: the class of the object at each pixel of a map
/// of `size`, or -1. Separate masks can overlap, so they come with their MaskAreas, and the smallest one
/// wins.
struct ClassMap {
  static constexpr auto name = "class_map";
  static constexpr OpTraits traits{.stops_gradient = true};
  struct In {
    enum { targets, starts, masks, areas };
  };
  MaskLayout layout;
  PixelGrid size;

  Types infer(const Types& inputs) const;
};

/// (logits, class_map) -> (loss, slopes)
///
/// The average of two losses of semantic segmentation: the mean binary cross-entropy, and the mean over
/// images and classes of Dice's 1 - (2 * intersection + 1) / (predicted area + true area + 1). The logits may
/// have unused channels after those of the classes.
///
/// `slopes` [image, 3, channel] is for the gradient. It has the weight of a pixel's cross-entropy, and how
/// the loss changes with the intersection and with the predicted area.
struct SemanticLoss {
  static constexpr auto name = "semantic_loss";
  struct Out {
    enum { loss, slopes };
  };
  struct Slope {
    enum { cross_entropy, intersection, predicted_area, count };
  };
  int classes = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (logits, class_map, slopes, dloss) -> dlogits
struct SemanticLossGrad {
  static constexpr auto name = "semantic_loss_grad";
  SemanticLoss loss;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
