#pragma once

#include "engine/graph.h"
#include "ops/detection/box.h"
#include "ops/detection/grid.h"
#include "ops/detection/iou_kind.h"

namespace yoke {

struct LossWeights {
  double box = 0.05, objectness = 1, classes = 0.5;
  /// What a positive counts for in the two cross-entropies.
  double positive_objectness = 1, positive_class = 1;
  /// Zero for plain cross-entropy.
  double focal_gamma = 0;
  double label_smoothing = 0;
  /// Each level's share of the objectness loss.
  std::array<double, AnchorGrid::max_levels> balance{};
  IouKind overlap{};
};

/// (anchors, targets, starts, matches) -> how many matches each level has.
struct CountMatches {
  static constexpr auto name = "count_matches";
  static constexpr bool stops_gradient = true;
  AnchorGrid grid;

  Types infer(const Types& inputs) const;
};

/// (anchors, targets, starts, matches, match_counts, heads...) -> (total, parts, first_match, next_match)
///
/// `parts` holds the weighted box, objectness and class losses, and `total` their sum times the number of
/// images. Only `total` has a gradient. The rest list each cell's matches in order, for the gradient.
/// A cell's objectness target is the IoU of its last match.
struct AnchorLoss {
  static constexpr auto name = "anchor_loss";
  AnchorGrid grid;
  LossWeights weights;
  /// The images that `match_counts` covers, which may include other ranks'. Zero for this graph's own.
  int counted_images = 0;

  int images() const { return counted_images > 0 ? counted_images : grid.images; }
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (anchors, targets, starts, matches, match_counts, first_match, next_match, dtotal, heads...) -> dheads...
struct AnchorLossGrad {
  static constexpr auto name = "anchor_loss_grad";
  static constexpr size_t first_head = 8;
  AnchorLoss loss;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
