// A large target holds thousands of points, so a team of GPU threads works on each target.
#include "engine/kernel.h"

#include "ops/detection/point_boxes.h"
#include "ops/detection/top_k.h"
#include "ops/task_align/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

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

  Labels<T> labels;
  [[no_unique_address]] Boxes boxes;
  Rows<const T> distances;
  Heads<const S> classes;
  IouEpsilons epsilons;
  /// A side that is shorter than `min_side` counts as `widened_side`.
  T min_side, widened_side;
  /// For each point: how many targets have it in their top k, which one it is assigned to, and its weight.
  int *topk_counts, *assigned_gt;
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
  YOKE_HD T alignment(int target, const Cell& cell, T iou) const {
    const T cube = iou * iou * iou;
    return std::sqrt(sigmoid(static_cast<T>(classes[cell][labels.class_of(target)]))) * cube * cube;
  }

  YOKE_KERNEL void select_topk(int target, const Team& team) const {
    LowestK<T, TaskAlign::top_k> best(TaskAlign::top_k);
    region(target).for_each(team, grid(), labels.image_of(target), [&](const Cell& cell) {
      const T value = alignment(target, cell, overlap(target, cell));
      if (value > 0) best.offer(-value, grid().index(cell));
    });
    best.merge(team);
    team.for_each(best.size(), [&](int i) {
      if (atomic_add(topk_counts[best[i].id], 1) == 0) assigned_gt[best[i].id] = target;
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

  /// Writes the weights of the target's points, and returns their sum.
  YOKE_KERNEL T write_weights(int target, const Team& team) const {
    const auto for_each_assigned = [&](const auto& visit) {
      region(target).for_each(team, grid(), labels.image_of(target), [&](const Cell& cell) {
        if (assigned_gt[grid().index(cell)] == target) visit(cell, weights[grid().index(cell)]);
      });
    };
    T best_iou = 0;
    T best_alignment = 0;
    for_each_assigned([&](const Cell& cell, T& weight) {
      const T iou = overlap(target, cell);
      weight = alignment(target, cell, iou);
      best_iou = std::max(best_iou, iou);
      best_alignment = std::max(best_alignment, weight);
    });
    best_iou = team_max(team, best_iou);
    best_alignment = team_max(team, best_alignment);
    T total = 0;
    for_each_assigned([&](const Cell& /*cell*/, T& weight) {
      weight *= best_iou / (best_alignment + T(1e-9));
      total += weight;
    });
    return team_sum(team, total);
  }
};

template <class S>
struct TaskAlignKernel {
  using T = Real<S>;
  TaskAlign op;

  size_t workspace_bytes(const Node& node) const {
    return node.input_types[LabelInputs::targets].rows() * sizeof(Totals<1>) + op.grid.cells() * sizeof(int);
  }
  T stride(int level) const {
    return static_cast<T>(op.grid.levels[std::min(level, op.grid.level_count - 1)].stride);
  }
  void run(const Launch& launch) const {
    if (op.is_rotated) return assign(launch, RotatedBoxes<S>(launch, op.grid));
    assign(launch, UprightBoxes<S>{});
  }

  template <class Boxes>
  void assign(const Launch& launch, const Boxes& boxes) const {
    const int64_t capacity = launch.input(LabelInputs::targets).type.rows();
    auto* sums = launch.workspace<Totals<1>>();
    const TaskAlignedAssigner<S, Boxes> assigner{
        .labels = Labels<T>(launch, op.grid),
        .boxes = boxes,
        .distances = launch.in<T>(LabelInputs::distances),
        .classes = input_heads<S>(launch, op.grid, TaskAlign::first_head),
        .epsilons = op.epsilons,
        .min_side = stride(op.min_side_level),
        .widened_side = stride(1),
        .topk_counts = launch.workspace<int>(capacity * sizeof(Totals<1>)),
        .assigned_gt = launch.out<int>(TaskAlign::Out::assigned_gt).data,
        .weights = launch.out<T>(TaskAlign::Out::weights).data};
    T* weight_sum = launch.out<T>(TaskAlign::Out::weight_sum).data;
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      assigner.topk_counts[cell] = 0;
      assigner.assigned_gt[cell] = -1;
      assigner.weights[cell] = 0;
    });
    launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
      if (target < assigner.labels.count()) assigner.select_topk(static_cast<int>(target), team);
    });
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      if (assigner.topk_counts[cell] > 1) {
        assigner.assigned_gt[cell] =
            assigner.resolve_conflict(assigner.grid().locate(static_cast<int>(cell)));
      }
    });
    launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
      if (target >= assigner.labels.count()) return;
      const T sum = assigner.write_weights(static_cast<int>(target), team);
      if (team.is_leader()) sums[target][0] = sum;
    });
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<1> total = sum_partials(team, sums, assigner.labels.count());
      if (team.is_leader()) *weight_sum = static_cast<T>(total[0]);
    });
  }
};

const RegisterKernels<TaskAlignKernel> task_align_kernels;

}  // namespace
}  // namespace yoke
