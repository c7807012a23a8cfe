// A large target holds thousands of points, so each target has a team.
#include "engine/kernel.h"

#include "ops/detection/iou.h"
#include "ops/detection/points.h"
#include "ops/detection/top_k.h"
#include "ops/detection/views.h"
#include "ops/task_align/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

using Cell = AnchorGrid::Cell;

/// The part of the image whose points can be assigned to a target.
template <class T>
struct CandidateRegion {
  /// In pixels.
  Box<T> area;

  YOKE_HD bool holds(const AnchorGrid& grid, const Cell& cell) const {
    YOKE_COUNT_VISIT();
    const auto stride = static_cast<T>(grid.levels[cell.level].stride);
    const T x = (static_cast<T>(cell.x) + T(0.5)) * stride;
    const T y = (static_cast<T>(cell.y) + T(0.5)) * stride;
    return std::min(std::min(x - area.left(), area.right() - x),
                    std::min(y - area.top(), area.bottom() - y)) > T(1e-9);
  }

  /// Deals the points out to the team, to each member the same ones every time.
  template <class Visit>
  YOKE_KERNEL void for_each(const Team& team, const AnchorGrid& grid, int image, const Visit& visit) const {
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

template <class S>
struct TaskAlignedAssigner {
  using T = Real<S>;

  Labels<T> labels;
  Rows<const T> distances;
  Heads<const S> classes;
  IouEpsilons epsilons;
  /// A side under the first counts as the second.
  T min_side, widened_side;
  /// For each point.
  int *claim_counts, *owners;
  T* weights;

  YOKE_HD const AnchorGrid& grid() const { return labels.grid; }
  YOKE_HD CandidateRegion<T> region(int target) const {
    Box<T> box = labels.in_pixels(target);
    if (box.width < min_side) box.width = widened_side;
    if (box.height < min_side) box.height = widened_side;
    return {box};
  }
  YOKE_HD T overlap(int target, const Cell& cell) const {
    const T* d = distances[grid().index(cell)];
    const Box<T> box = box_around(cell, d[0], d[1], d[2], d[3]);
    const auto stride = static_cast<T>(grid().levels[cell.level].stride);
    const Box<T> predicted{box.x * stride, box.y * stride, box.width * stride, box.height * stride};
    return std::max(CompleteIou::of(labels.in_pixels(target), predicted, epsilons), T(0));
  }
  YOKE_HD T metric(int target, const Cell& cell, T iou) const {
    const T cube = iou * iou * iou;
    return std::sqrt(sigmoid(static_cast<T>(classes[cell][labels.class_of(target)]))) * cube * cube;
  }

  YOKE_KERNEL void claim(int target, const Team& team) const {
    LowestK<T, TaskAlign::top_k> best(TaskAlign::top_k);
    region(target).for_each(team, grid(), labels.image_of(target), [&](const Cell& cell) {
      const T value = metric(target, cell, overlap(target, cell));
      if (value > 0) best.offer(-value, grid().index(cell));
    });
    best.merge(team);
    team.for_each(best.size(), [&](int i) {
      if (atomic_add(claim_counts[best[i].id], 1) == 0) owners[best[i].id] = target;
    });
  }

  /// The owner of a point that was claimed twice. Even a target that did not claim it can win it.
  YOKE_HD int settle(const Cell& cell) const {
    int owner = -1;
    T most = 0;
    for (int target = labels.starts[cell.image]; target < labels.starts[cell.image + 1]; ++target) {
      if (!region(target).holds(grid(), cell)) continue;
      if (const T iou = overlap(target, cell); iou > most) {
        most = iou;
        owner = target;
      }
    }
    return owner;
  }

  /// Returns the sum of the weights of the target's points.
  YOKE_KERNEL T weigh(int target, const Team& team) const {
    const auto for_each_owned = [&](const auto& visit) {
      region(target).for_each(team, grid(), labels.image_of(target), [&](const Cell& cell) {
        if (owners[grid().index(cell)] == target) visit(cell, weights[grid().index(cell)]);
      });
    };
    T best_iou = 0;
    T best_metric = 0;
    for_each_owned([&](const Cell& cell, T& weight) {
      const T iou = overlap(target, cell);
      weight = metric(target, cell, iou);
      best_iou = std::max(best_iou, iou);
      best_metric = std::max(best_metric, weight);
    });
    best_iou = team_max(team, best_iou);
    best_metric = team_max(team, best_metric);
    T total = 0;
    for_each_owned([&](const Cell& /*cell*/, T& weight) {
      weight *= best_iou / (best_metric + T(1e-9));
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
    return node.input_types[1].rows() * sizeof(Totals<1>) + op.grid.cells() * sizeof(int);
  }
  T stride(int level) const {
    return static_cast<T>(op.grid.levels[std::min(level, op.grid.level_count - 1)].stride);
  }
  void run(const Launch& launch) const {
    const int64_t capacity = launch.input(1).type.rows();
    auto* sums = launch.workspace<Totals<1>>();
    const TaskAlignedAssigner<S> assigner{.labels = Labels<T>(launch, op.grid),
                                          .distances = launch.in<T>(0),
                                          .classes = input_heads<S>(launch, op.grid),
                                          .epsilons = op.epsilons,
                                          .min_side = stride(op.min_side_level),
                                          .widened_side = stride(1),
                                          .claim_counts = launch.workspace<int>(capacity * sizeof(Totals<1>)),
                                          .owners = launch.out<int>(0).data,
                                          .weights = launch.out<T>(1).data};
    T* weight_sum = launch.out<T>(2).data;
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      assigner.claim_counts[cell] = 0;
      assigner.owners[cell] = -1;
      assigner.weights[cell] = 0;
    });
    launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
      if (target < assigner.labels.count()) assigner.claim(static_cast<int>(target), team);
    });
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      if (assigner.claim_counts[cell] > 1) {
        assigner.owners[cell] = assigner.settle(assigner.grid().locate(static_cast<int>(cell)));
      }
    });
    launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
      if (target >= assigner.labels.count()) return;
      const T sum = assigner.weigh(static_cast<int>(target), team);
      if (team.is_leader()) sums[target][0] = sum;
    });
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<1> total = sum_partials(team, sums, assigner.labels.count());
      if (team.is_leader()) *weight_sum = static_cast<T>(total[0]);
    });
  }
};

const RegisterKernels<TaskAlignKernel> registered;

}  // namespace
}  // namespace yoke
