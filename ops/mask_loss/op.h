#pragma once

#include "engine/graph.h"
#include "ops/detection/grid.h"
#include "ops/detection/target_masks.h"

namespace yoke {

/// (assigned_gt, targets, starts, masks, prototypes, coefficient heads...) -> (sum, matches)
///
/// A match is a cell that is assigned to a target. Its mask's logits are its coefficients times the
/// prototypes (YOLACT, arXiv:1904.02689). Its loss is their cross-entropy with the target's mask, summed over
/// the pixels in the target's box and divided by that box's area. `sum` adds up the losses of all `matches`.
///
/// No mask of logits is ever stored: the gradient computes them again, also only inside the boxes.
///
/// `masks` has the prototypes' size; ops/detection/target_masks.h describes it.
struct MaskLoss {
  static constexpr auto name = "mask_loss";
  static constexpr int word_bits = MaskLayout::word_bits;
  struct In {
    enum { assigned_gt, targets, starts, masks, prototypes, first_head };
  };
  struct Out {
    enum { sum, matches };
  };
  AnchorGrid grid;
  bool is_separate = false;
  /// The most matches that the assigner makes, over the number of targets.
  int matches_per_target = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (MaskLoss's inputs..., dsum) -> (dheads...[, dprototypes])
struct MaskLossGrad {
  static constexpr auto name = "mask_loss_grad";
  MaskLoss loss;
  /// A one-to-one branch does not train the prototypes.
  bool has_prototypes = true;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
