#pragma once

#include "engine/graph.h"

namespace yoke {

/// (logits, unlabelled, assigned_gt, targets) -> logits, or (logits, unlabelled, class_map) -> logits
///
/// Replaces the logits of unlabelled classes by a constant that is surely background, so that a loss on the
/// result has neither a value nor a gradient there. ops/detection/class_bits.h describes `unlabelled`.
///
/// A position that is assigned to an object keeps the logit of that object's class. The assignment is either
/// a row of the targets for each cell of all levels, or the class of each position. Both have -1 for none.
struct HideUnlabelled {
  static constexpr auto name = "hide_unlabelled";
  static constexpr bool is_cheap = true;
  struct In {
    enum { logits, unlabelled, assignment, targets };
  };
  int classes = 1;
  /// Where this map's positions start in `assigned_gt`.
  int first_cell = 0;
  /// Its sigmoid is far below rounding, and yet not so small that products with it become denormal.
  double fill = -40;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {In::logits}}; }
};

}  // namespace yoke
