// Task-aligned assignment, for the kernels of TaskAlign and of ops that measure overlap in another way.
//
//   template <class S>
//   struct MyBoxes : UprightBoxes<S> {
//     YOKE_HD Real<S> assigner_iou(...) const;  // see ops/detection/point_boxes.h
//   };
//   assign_targets<S>(launch, op, MyBoxes<S>{});
//
// A large target holds thousands of points, so a team of GPU threads works on each target.
#pragma once

#include "engine/kernel.h"
#include "ops/detection/point_boxes.h"
#include "ops/detection/top_k.h"
#include "ops/task_align/op.h"
#include "ops/teams.h"

namespace yoke {

/// The part of the image whose points can be assigned to a target.
template <class Boxes>
struct CandidateRegion {
  using T = typename Boxes::T;
  using Cell = AnchorGrid::Cell;

  const Boxes& boxes;
  int target;
  /// In pixels.
  Box<T> box;

  YOKE_HD bool holds(const AnchorGrid& grid, const Cell& cell) const {
    YOKE_COUNT_VISIT();
    if (!boxes.allows_level(target, cell.level)) return false;
    const auto stride = static_cast<T>(grid.levels[cell.level].stride);
    const Point<T> at = boxes.unturned(
        target, box,
        {(static_cast<T>(cell.x) + T(0.5)) * stride, (static_cast<T>(cell.y) + T(0.5)) * stride});
    return std::min(std::min(at.x - box.left(), box.right() - at.x),
                    std::min(at.y - box.top(), box.bottom() - at.y)) > T(1e-9);
  }

  /// Divides the points among the team. A member gets the same ones in every call.
  template <class Visit>
  YOKE_KERNEL void for_each(const Team& team, const AnchorGrid& grid, int image, const Visit& visit) const {
    const Box<T> area = boxes.bounds(target, box);
    for (int level = 0; level < grid.level_count; ++level) {
      if (!boxes.allows_level(target, level)) continue;
      const AnchorGrid::Level& map = grid.levels[level];
      const auto position = [&](T pixel, int size) {
        return std::max(0, std::min(static_cast<int>(pixel / static_cast<T>(map.stride)), size - 1));
      };
      const int left = position(area.left(), map.width);
      const int top = position(area.top(), map.height);
      const int width = position(area.right(), map.width) - left + 1;
      const int height = position(area.bottom(), map.height) - top + 1;
      team.for_each(width * height, [&](int index) {
        const Cell cell{level, image, top + index / width, left + index % width, 0};
        if (holds(grid, cell)) visit(cell);
      });
    }
  }
};

template <class S, class Boxes>
struct TaskAlignedAssigner {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  using Alignment = typename Boxes::Alignment;

  Labels<T> labels;
  [[no_unique_address]] Boxes boxes;
  Rows<const T> distances;
  Heads<const S> classes;
  IouEpsilons epsilons;
  /// A side that is shorter than `min_side` counts as `widened_side`.
  T min_side, widened_side;
  /// As in TaskAlign.
  int top_k, keeps_best;
  /// For each point: how many targets have it in their top k, which target wins it, which one keeps it, and
  /// its weight.
  int *topk_counts, *claimants, *assigned_gt;
  T* weights;

  YOKE_HD const AnchorGrid& grid() const { return labels.grid; }
  YOKE_HD CandidateRegion<Boxes> region(int target) const {
    Box<T> box = labels.in_pixels(target);
    if (box.width < min_side) box.width = widened_side;
    if (box.height < min_side) box.height = widened_side;
    return {boxes, target, box};
  }
  YOKE_HD T overlap(int target, const Cell& cell) const {
    const auto stride = static_cast<T>(grid().levels[cell.level].stride);
    const T* sides = distances[grid().index(cell)];
    return std::max(boxes.assigner_iou(target, labels.in_pixels(target), cell, sides, stride, epsilons),
                    T(0));
  }
  YOKE_HD Alignment alignment(int target, const Cell& cell, Alignment iou) const {
    const Alignment cube = iou * iou * iou;
    return std::sqrt(sigmoid(static_cast<T>(classes[cell][labels.class_of(target)]))) * cube * cube;
  }

  YOKE_KERNEL void select_topk(int target, const Team& team) const {
    LowestK<Alignment, TaskAlign::max_top_k> best(top_k);
    region(target).for_each(team, grid(), labels.image_of(target), [&](const Cell& cell) {
      const Alignment value = alignment(target, cell, overlap(target, cell));
      if (value > 0) best.offer(-value, grid().index(cell));
    });
    best.merge(team);
    team.for_each(best.size(), [&](int i) {
      if (atomic_add(topk_counts[best[i].id], 1) == 0) claimants[best[i].id] = target;
    });
  }

  /// The target for a point that is in the top k of several. Any target that holds the point can win it.
  YOKE_HD int resolve_conflict(const Cell& cell) const {
    int winner = -1;
    T most = 0;
    for (int target = labels.starts[cell.image]; target < labels.starts[cell.image + 1]; ++target) {
      if (!region(target).holds(grid(), cell)) continue;
      if (const T iou = overlap(target, cell); iou > most) {
        most = iou;
        winner = target;
      }
    }
    return winner;
  }

  template <class Visit>
  YOKE_KERNEL void for_each_won(int target, const Team& team, const Visit& visit) const {
    region(target).for_each(team, grid(), labels.image_of(target), [&](const Cell& cell) {
      if (claimants[grid().index(cell)] == target) visit(cell, grid().index(cell));
    });
  }

  /// Assigns the best of the points that the target has won, and returns its weight.
  YOKE_KERNEL T keep_best(int target, const Team& team) const {
    LowestK<Alignment, TaskAlign::max_top_k> best(1);
    for_each_won(target, team, [&](const Cell& cell, int index) {
      best.offer(-alignment(target, cell, overlap(target, cell)), index);
    });
    best.merge(team);
    if (best.size() == 0) return 0;
    const auto best_alignment = static_cast<T>(-best[0].key);
    const T weight = best_alignment * overlap(target, grid().locate(best[0].id)) / (best_alignment + T(1e-9));
    if (team.is_leader()) {
      assigned_gt[best[0].id] = target;
      weights[best[0].id] = weight;
    }
    return weight;
  }

  /// Assigns all the points that the target has won, and returns the sum of their weights.
  YOKE_KERNEL T keep_all(int target, const Team& team) const {
    T best_iou = 0;
    T best_alignment = 0;
    for_each_won(target, team, [&](const Cell& cell, int index) {
      const T iou = overlap(target, cell);
      assigned_gt[index] = target;
      weights[index] = static_cast<T>(alignment(target, cell, iou));
      best_iou = std::max(best_iou, iou);
      best_alignment = std::max(best_alignment, weights[index]);
    });
    best_iou = team_max(team, best_iou);
    best_alignment = team_max(team, best_alignment);
    T total = 0;
    for_each_won(target, team, [&](const Cell& /*cell*/, int index) {
      weights[index] *= best_iou / (best_alignment + T(1e-9));
      total += weights[index];
    });
    return team_sum(team, total);
  }
};

/// What `assign_targets` takes, at the start of the node's workspace.
inline size_t assigner_workspace_bytes(const TaskAlign& op, int64_t target_capacity) {
  return round_up(
      static_cast<int64_t>(target_capacity * sizeof(Totals<1>) + 2 * sizeof(int) * op.grid.cells()),
      memory_alignment);
}

/// For a node whose first inputs are those of `op`.
template <class S, class Boxes>
TaskAlignedAssigner<S, Boxes> make_assigner(const Launch& launch, const TaskAlign& op, const Boxes& boxes) {
  using T = Real<S>;
  const auto stride = [&](int level) {
    return static_cast<T>(op.grid.levels[std::min(level, op.grid.level_count - 1)].stride);
  };
  int* counts = launch.workspace<int>(launch.input(LabelInputs::targets).type.rows() * sizeof(Totals<1>));
  return {.labels = Labels<T>(launch, op.grid),
          .boxes = boxes,
          .distances = launch.in<T>(LabelInputs::distances),
          .classes = input_heads<S>(launch, op.grid, TaskAlign::first_head),
          .epsilons = op.epsilons,
          .min_side = stride(op.min_side_level),
          .widened_side = stride(1),
          .top_k = op.top_k,
          .keeps_best = op.keeps_best ? 1 : 0,
          .topk_counts = counts,
          .claimants = counts + op.grid.cells(),
          .assigned_gt = launch.out<int>(TaskAlign::Out::assigned_gt).data,
          .weights = launch.out<T>(TaskAlign::Out::weights).data};
}

/// Writes the outputs of `op`.
template <class S, class Boxes>
void assign_targets(const Launch& launch, const TaskAlign& op, const Boxes& boxes) {
  using T = Real<S>;
  const int64_t capacity = launch.input(LabelInputs::targets).type.rows();
  const TaskAlignedAssigner<S, Boxes> assigner = make_assigner<S>(launch, op, boxes);
  auto* sums = launch.workspace<Totals<1>>();
  T* weight_sum = launch.out<T>(TaskAlign::Out::weight_sum).data;
  launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
    assigner.topk_counts[cell] = 0;
    assigner.claimants[cell] = assigner.assigned_gt[cell] = -1;
    assigner.weights[cell] = 0;
  });
  launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
    if (target < assigner.labels.count()) assigner.select_topk(static_cast<int>(target), team);
  });
  launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
    if (assigner.topk_counts[cell] > 1) {
      assigner.claimants[cell] = assigner.resolve_conflict(assigner.grid().locate(static_cast<int>(cell)));
    }
  });
  launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
    if (target >= assigner.labels.count()) return;
    const T sum = assigner.keeps_best ? assigner.keep_best(static_cast<int>(target), team)
                                      : assigner.keep_all(static_cast<int>(target), team);
    if (team.is_leader()) sums[target][0] = sum;
  });
  launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
    Totals<1> total = sum_partials(team, sums, assigner.labels.count());
    if (team.is_leader()) *weight_sum = static_cast<T>(total[0]);
  });
}

}  // namespace yoke
