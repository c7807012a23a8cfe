// The mask loss's targets. Polygons go through augmentation as polygons, and are drawn only then, at the size
// that the loss compares.
#pragma once

#include <span>

#include "data/instances.h"
#include "graph/batch_shape.h"
#include "graph/head.h"

namespace yoke {

struct MaskFormat {
  int ratio, columns, rows;
  /// Whether each object has a mask of its own, which is the opposite of `overlap_mask`.
  bool is_separate;

  MaskFormat(const HeadSettings& hyperparameters, ImageSize image);

  /// Of one image's masks or, if they are separate, of one object's; see ops/mask_loss/op.h.
  Shape shape() const;
  /// One mask for each polygon of an image's labels, which are in fractions of the image.
  std::vector<Mask> draw(const Instances& labels) const;
  /// The loss's input "masks". It draws the labels that have no masks yet.
  HostTensor encode(std::span<const Instances> labels) const;
};

}  // namespace yoke
