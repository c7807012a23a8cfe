#pragma once

#include "ops/detection/target_masks.h"
#include "ops/task_align/op.h"

namespace yoke {

/// (TaskAlign's inputs..., masks, areas, prototypes, coefficient heads...) -> TaskAlign's outputs
///
/// YOLO26's assignment for masks. A point's overlap with a target is the average of their boxes' IoU and
/// their masks' IoU. A predicted mask is the pixels of its own box whose logits are above 0.
///
/// Masks are costly, so only a target's best `shortlist_factor * top_k` points by their boxes get one. The
/// masks' IoU of all others is 0. `areas` is the MaskAreas of `masks` at the prototypes' size.
struct MaskAlign {
  static constexpr auto name = "mask_align";
  static constexpr OpTraits traits{.stops_gradient = true};
  static constexpr int shortlist_factor = 3;
  /// Counted from the end of TaskAlign's inputs.
  struct In {
    enum { masks, areas, prototypes, first_head };
  };
  TaskAlign align;
  MaskLayout layout;

  size_t position(int input) const { return TaskAlign::first_head + align.grid.level_count + input; }
  Types infer(const Types& inputs) const;
};

}  // namespace yoke
