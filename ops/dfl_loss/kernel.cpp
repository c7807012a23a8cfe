#include "engine/kernel.h"

#include "ops/activation/logistic.h"
#include "ops/detection/iou.h"
#include "ops/detection/points.h"
#include "ops/detection/views.h"
#include "ops/dfl_loss/op.h"
#include "ops/rows.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// The loss terms of a foreground point: one that is assigned to a target.
template <class S>
struct ForegroundTerms {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  using In = DflDetectionLoss::In;
  enum { box_term, dfl_term, class_term };

  Labels<T> labels;
  Rows<const T> distances;
  const int* assigned_gt;
  const T *weights, *weight_sum;
  std::array<Rows<const S>, AnchorGrid::max_levels> boxes{}, classes{};
  IouKind overlap;
  std::array<T, 3> gains;

  ForegroundTerms(const Launch& launch, const DflDetectionLoss& loss)
      : labels(launch, loss.grid),
        distances(launch.in<T>(In::distances)),
        assigned_gt(launch.in<int>(In::assigned_gt).data),
        weights(launch.in<T>(In::weights).data),
        weight_sum(launch.in<T>(In::weight_sum).data),
        overlap(loss.overlap),
        gains{static_cast<T>(loss.box), static_cast<T>(loss.distribution), static_cast<T>(loss.classes)} {
    for (int level = 0; level < loss.grid.level_count; ++level) {
      boxes[level] = launch.in<S>(DflDetectionLoss::first_head + level);
      classes[level] = launch.in<S>(DflDetectionLoss::first_head + loss.grid.level_count + level);
    }
  }

  YOKE_HD const AnchorGrid& grid() const { return labels.grid; }
  YOKE_HD T factor(int term) const { return gains[term] / std::max(*weight_sum, T(1)); }
  YOKE_HD Box<T> ground_truth(const Cell& cell) const {
    const AnchorGrid::Level& map = grid().levels[cell.level];
    return labels.box(assigned_gt[grid().index(cell)], map.width, map.height);
  }

  /// One side's logits, and the two bins around its true distance.
  struct Side {
    const S* logits;
    T log_total;
    int lower;
    T upper_weight;

    YOKE_HD T log_probability(int bin) const { return static_cast<T>(logits[bin]) - log_total; }
    YOKE_HD T target(int bin) const {
      if (bin == lower) return 1 - upper_weight;
      return bin == lower + 1 ? upper_weight : 0;
    }
  };
  YOKE_HD Side side(const Cell& cell, int index) const {
    const Box<T> box = ground_truth(cell);
    const T x = static_cast<T>(cell.x) + T(0.5);
    const T y = static_cast<T>(cell.y) + T(0.5);
    const T reach = index == 0   ? x - box.left()
                    : index == 1 ? y - box.top()
                    : index == 2 ? box.right() - x
                                 : box.bottom() - y;
    const T distance = std::max(T(0), std::min(reach, static_cast<T>(reg_max - 1.01)));
    const S* logits = boxes[cell.level][grid().pixel(cell)] + index * reg_max;
    auto top = static_cast<T>(logits[0]);
    for (int bin = 1; bin < reg_max; ++bin) top = std::max(top, static_cast<T>(logits[bin]));
    T total = 0;
    for (int bin = 0; bin < reg_max; ++bin) total += std::exp(static_cast<T>(logits[bin]) - top);
    return {.logits = logits,
            .log_total = top + std::log(total),
            .lower = static_cast<int>(distance),
            .upper_weight = distance - std::floor(distance)};
  }

  /// Adds a point's terms. The class loss is first summed as if every point were background, so only the
  /// difference from that is added here.
  YOKE_HD void operator()(int index, Totals<3>& sums) const {
    YOKE_COUNT_VISIT();
    if (assigned_gt[index] < 0) return;
    const Cell cell = grid().locate(index);
    const T* d = distances[index];
    sums[box_term] +=
        weights[index] * (1 - measure(overlap, box_around(cell, d[0], d[1], d[2], d[3]), ground_truth(cell)));
    for (int i = 0; i < 4; ++i) {
      const Side s = side(cell, i);
      sums[dfl_term] -= weights[index] *
                        (s.log_probability(s.lower) * (1 - s.upper_weight) +
                         s.log_probability(s.lower + 1) * s.upper_weight) /
                        4;
    }
    sums[class_term] -=
        weights[index] *
        static_cast<T>(classes[cell.level][grid().pixel(cell)][labels.class_of(assigned_gt[index])]);
  }

  YOKE_HD void write_gradient(const Cell& cell, T scale, S* box_slopes, S* class_slopes) const {
    using D = Dual<T>;
    const int index = grid().index(cell);
    const T* d = distances[index];
    const Box<T> box = ground_truth(cell);
    const D iou = measure(overlap,
                          box_around(cell, D::variable(d[0], 0), D::variable(d[1], 1), D::variable(d[2], 2),
                                     D::variable(d[3], 3)),
                          Box<D>{box.x, box.y, box.width, box.height});
    for (int i = 0; i < 4; ++i) {
      const Side s = side(cell, i);
      for (int bin = 0; bin < reg_max; ++bin) {
        const T p = std::exp(s.log_probability(bin));
        const T slope = factor(dfl_term) * (p - s.target(bin)) / 4 -
                        factor(box_term) * iou.slopes[i] * p * (static_cast<T>(bin) - d[i]);
        box_slopes[i * reg_max + bin] = static_cast<S>(scale * weights[index] * slope);
      }
    }
    const int id = labels.class_of(assigned_gt[index]);
    const T probability = sigmoid(static_cast<T>(classes[cell.level][grid().pixel(cell)][id]));
    class_slopes[id] = static_cast<S>(scale * factor(class_term) * (probability - weights[index]));
  }
};

template <class S>
struct DflDetectionLossKernel {
  using T = Real<S>;
  static constexpr int chunk_points = 1024;
  DflDetectionLoss op;

  int chunks() const { return static_cast<int>(ceil_div(op.grid.cells(), chunk_points)); }
  int backgrounds() const { return op.grid.level_count * op.grid.classes; }
  size_t summing_bytes() const {
    size_t bytes = 0;
    for (int level = 0; level < op.grid.level_count; ++level) {
      bytes = std::max(bytes, Launch::sum_workspace_bytes<S, 1>(
                                  op.grid.images * op.grid.cells_per_image(level), op.grid.classes));
    }
    return round_up(static_cast<int64_t>(bytes), memory_alignment);
  }
  size_t workspace_bytes(const Node& /*node*/) const {
    return summing_bytes() + (chunks() + backgrounds()) * sizeof(Totals<3>);
  }

  /// For each class, the loss of one level's points if all were background.
  void sum_background(const Launch& launch, Rows<const S> logits, int level, Totals<3>* by_class) const {
    launch.sum_channels<S, 1>(
        op.grid.images * op.grid.cells_per_image(level), op.grid.classes, NoConstants{},
        [=] YOKE_KERNEL(int64_t row, auto lanes, int /*prepared*/, auto& sums) {
          using V = typename decltype(lanes)::V;
          const V x = lanes.load(logits[row]);
          sums[0] = sums[0] + select(x > V(0), x, V(0)) + log1p(exp(-abs(x)));
        },
        [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
          by_class[channel] = {{0, 0, totals[0]}};
        });
  }

  void run(const Launch& launch) const {
    const ForegroundTerms<S> terms(launch, op);
    auto* partials = launch.workspace<Totals<3>>(summing_bytes());
    launch.for_each_team(chunks(),
                         SumChunk<3, ForegroundTerms<S>>{op.grid.cells(), chunk_points, partials, terms});
    for (int level = 0; level < op.grid.level_count; ++level) {
      sum_background(launch, terms.classes[level], level, partials + chunks() + level * op.grid.classes);
    }

    T* total = launch.out<T>(DflDetectionLoss::Out::total).data;
    T* term_values = launch.out<T>(DflDetectionLoss::Out::terms).data;
    const auto images = static_cast<T>(op.images);
    const int64_t count = chunks() + backgrounds();
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<3> sums = sum_partials(team, partials, count);
      if (!team.is_leader()) return;
      for (int term = 0; term < 3; ++term)
        term_values[term] = static_cast<T>(sums[term]) * terms.factor(term);
      *total = (term_values[0] + term_values[1] + term_values[2]) * images;
    });
  }
};

template <class S>
struct DflDetectionLossGradKernel {
  using T = Real<S>;
  DflDetectionLossGrad op;

  void run(const Launch& launch) const {
    const ForegroundTerms<S> terms(launch, op.loss);
    const AnchorGrid& grid = op.loss.grid;
    const T* dtotal = launch.in<T>(launch.input_count() - 1).data;
    const auto images = static_cast<T>(op.loss.images);
    for (int level = 0; level < grid.level_count; ++level) {
      const TensorType& type = launch.output(grid.level_count + level).type;
      const Rows<S> box_slopes = launch.out<S>(level);
      const Rows<S> class_slopes = launch.out<S>(grid.level_count + level);
      fill_rows<S>(launch, launch.output(level).type, box_slopes, 0);
      if (type.channels() > grid.classes) fill_rows<S>(launch, type, class_slopes, 0);
      launch.map_channels<S>(type.rows(), grid.classes, [=] YOKE_KERNEL(int64_t row, auto lanes) {
        using V = typename decltype(lanes)::V;
        lanes.store(class_slopes[row], V(*dtotal * images * terms.factor(ForegroundTerms<S>::class_term)) *
                                           logistic(lanes.load(terms.classes[level][row])));
      });
      const int first = grid.first_cell(level);
      launch.for_each(type.rows(), [=] YOKE_KERNEL(int64_t row) {
        if (terms.assigned_gt[first + row] < 0) return;
        terms.write_gradient(terms.grid().locate(first + static_cast<int>(row)), *dtotal * images,
                             box_slopes[row], class_slopes[row]);
      });
    }
  }
};

const RegisterKernels<DflDetectionLossKernel, DflDetectionLossGradKernel> dfl_loss_kernels;

}  // namespace
}  // namespace yoke
