#pragma once

#include "engine/graph.h"
#include "ops/detection/box.h"

namespace yoke {

/// (distances, targets, starts, class heads...) -> (assigned_gt, weights, weight_sum): task-aligned
/// assignment, or TAL (arXiv:2108.07755).
///
/// Each target picks the top k points inside it by sqrt(score) * IoU^6. A point that several pick is assigned
/// to the target that it overlaps most. The weight of a target's best point is the target's best IoU, and its
/// other points' weights are in proportion. Ties go to the lowest index. A background point's `assigned_gt`
/// is -1.
///
/// For rotated boxes, the inputs end with those that ops/detection/point_boxes.h describes, and the IoU is
/// ProbIoU.
struct TaskAlign {
  static constexpr auto name = "task_align";
  static constexpr OpTraits traits{.stops_gradient = true};
  static constexpr int max_top_k = 10;
  static constexpr size_t first_head = 3;
  struct Out {
    enum { assigned_gt, weights, weight_sum };
  };
  AnchorGrid grid;
  IouEpsilons epsilons{};
  /// A tiny target may hold no point. So when points are picked, a side that is shorter than the stride of
  /// this level is widened to the stride of level 1.
  int min_side_level = 0;
  bool is_rotated = false;
  int top_k = max_top_k;
  /// One-to-one assignment: once the conflicts are settled, each target keeps only its best point.
  bool keeps_best = false;
  /// As `PointExtras::is_direct`.
  bool has_direct_angles = false;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
