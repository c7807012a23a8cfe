#pragma once

#include "engine/op.h"

namespace yoke {

/// (targets, starts) -> (boxes [image, slot, 4], classes [image, slot, class], mask [image, slot, 1])
///
/// Gives every image the same number of slots, so that a loss can be composed from ordinary ops. Boxes are
/// centre and size in pixels, and classes are one-hot. An empty slot is zero in all three outputs.
/// ops/detection/grid.h describes the inputs.
struct PadTargets {
  static constexpr auto name = "pad_targets";
  static constexpr OpTraits traits{.stops_gradient = true};
  int64_t slots = 1;
  int classes = 1;
  int image_height = 1, image_width = 1;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
