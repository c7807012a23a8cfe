#include "engine/kernel.h"

#include "ops/detection/iou.h"
#include "ops/detection/points.h"
#include "ops/detection/views.h"
#include "ops/task_align/op.h"

namespace yoke {
namespace {

template <class S>
struct Alignment {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;

  Labels<T> labels;
  Rows<const T> distances;
  Heads<const S> classes;
  IouEpsilons epsilons;

  YOKE_HD const AnchorGrid& grid() const { return labels.grid; }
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
  template <class Visit>
  YOKE_HD void for_each_point(int target, const Visit& visit) const {
    Catchment<T>(grid(), labels.in_pixels(target)).for_each(grid(), labels.image_of(target), visit);
  }

  YOKE_HD void claim(int target, int* claimants, int* owners) const {
    std::array<T, TaskAlign::claims> best{};
    std::array<int, TaskAlign::claims> cells{};
    for_each_point(target, [&](const Cell& cell) {
      const T value = metric(target, cell, overlap(target, cell));
      int place = TaskAlign::claims - 1;
      if (!(value > best[place])) return;
      for (; place > 0 && value > best[place - 1]; --place) {
        best[place] = best[place - 1];
        cells[place] = cells[place - 1];
      }
      best[place] = value;
      cells[place] = grid().index(cell);
    });
    for (int i = 0; i < TaskAlign::claims && best[i] > 0; ++i) {
      if (atomic_add(claimants[cells[i]], 1) == 0) owners[cells[i]] = target;
    }
  }

  /// Even a target that did not claim the point can win it.
  YOKE_HD int settle(const Cell& cell) const {
    int owner = -1;
    T most = 0;
    for (int target = labels.starts[cell.image]; target < labels.starts[cell.image + 1]; ++target) {
      if (!Catchment<T>(grid(), labels.in_pixels(target)).holds(grid(), cell)) continue;
      if (const T iou = overlap(target, cell); iou > most) {
        most = iou;
        owner = target;
      }
    }
    return owner;
  }

  /// Returns the sum of the weights of the target's points.
  YOKE_HD T weigh(int target, const int* owners, T* weights) const {
    T best_iou = 0;
    T best_metric = 0;
    for_each_point(target, [&](const Cell& cell) {
      if (owners[grid().index(cell)] != target) return;
      const T iou = overlap(target, cell);
      best_iou = std::max(best_iou, iou);
      best_metric = std::max(best_metric, weights[grid().index(cell)] = metric(target, cell, iou));
    });
    T total = 0;
    for_each_point(target, [&](const Cell& cell) {
      if (owners[grid().index(cell)] == target)
        total += weights[grid().index(cell)] *= best_iou / (best_metric + T(1e-9));
    });
    return total;
  }
};

template <class S>
struct TaskAlignKernel {
  using T = Real<S>;
  TaskAlign op;

  size_t workspace_bytes(const Node& node) const {
    return node.input_types[1].rows() * sizeof(T) + op.grid.cells() * sizeof(int);
  }
  void run(const Launch& launch) const {
    const Alignment<S> a{Labels<T>(launch, op.grid), launch.in<T>(0), input_heads<S>(launch, op.grid),
                         op.epsilons};
    const int64_t capacity = launch.input(1).type.rows();
    T* sums = launch.workspace<T>();
    int* claimants = launch.workspace<int>(capacity * sizeof(T));
    int* owners = launch.out<int>(0).data;
    T* weights = launch.out<T>(1).data;
    T* total = launch.out<T>(2).data;
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      claimants[cell] = 0;
      owners[cell] = -1;
      weights[cell] = 0;
    });
    const auto claim = [=] YOKE_KERNEL(int64_t target) {
      if (target < a.labels.count()) a.claim(static_cast<int>(target), claimants, owners);
    };
    launch.for_each(capacity, claim, 1);
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      if (claimants[cell] > 1) owners[cell] = a.settle(a.grid().locate(static_cast<int>(cell)));
    });
    const auto weigh = [=] YOKE_KERNEL(int64_t target) {
      if (target < a.labels.count()) sums[target] = a.weigh(static_cast<int>(target), owners, weights);
    };
    launch.for_each(capacity, weigh, 1);
    launch.for_each(1, [=] YOKE_KERNEL(int64_t /*index*/) {
      double sum = 0;
      for (int target = 0; target < a.labels.count(); ++target) sum += sums[target];
      *total = static_cast<T>(sum);
    });
  }
};

const RegisterKernels<TaskAlignKernel> registered;

}  // namespace
}  // namespace yoke
