#pragma once

#include "engine/graph.h"
#include "ops/detection/box.h"

namespace yoke {

/// (distances, targets, starts, class heads...) -> (owners, weights, their sum): task-aligned assignment
/// (arXiv:2108.07755).
///
/// Each target claims the ten points inside it with the highest sqrt(score) * IoU^6. A point that is claimed
/// twice goes to the target that it overlaps most. A target's best point weighs as much as its best IoU, and
/// its others in proportion. Ties go to the lowest index, and a point without an owner has -1.
struct TaskAlign {
  static constexpr auto name = "task_align";
  static constexpr bool stops_gradient = true;
  static constexpr int top_k = 10;
  AnchorGrid grid;
  IouEpsilons epsilons{};
  /// When points are chosen, a side that is shorter than the stride of this level counts as the second
  /// stride.
  int min_side_level = 0;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
