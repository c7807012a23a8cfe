#include "engine/kernel.h"

#include "ops/activation/logistic.h"
#include "ops/detection/point_boxes.h"
#include "ops/dfl_loss/op.h"
#include "ops/rows.h"
#include "ops/teams.h"

namespace yoke {
namespace {

enum DflTerm { box_term, dfl_term, class_term, angle_term, most_dfl_terms };
using TermTotals = Totals<most_dfl_terms>;

/// The loss terms of a foreground point: one that is assigned to a target.
template <class S, class Boxes>
struct ForegroundTerms {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  using In = DflDetectionLoss::In;

  Labels<T> labels;
  Boxes geometry;
  Rows<const T> distances;
  const int* assigned_gt;
  const T *weights, *weight_sum;
  /// Null if the classes count alike.
  const T* class_weights;
  std::array<Rows<const S>, AnchorGrid::max_levels> boxes{}, classes{};
  IouKind overlap;
  std::array<T, most_dfl_terms> gains;
  int reg_max;

  ForegroundTerms(const Launch& launch, const DflDetectionLoss& loss, const Boxes& kind)
      : labels(launch, loss.grid),
        geometry(kind),
        distances(launch.in<T>(In::distances)),
        assigned_gt(launch.in<int>(In::assigned_gt).data),
        weights(launch.in<T>(In::weights).data),
        weight_sum(launch.in<T>(In::weight_sum).data),
        class_weights(loss.weighs_classes ? launch.in<T>(loss.input_count() - 1).data : nullptr),
        overlap(loss.overlap),
        gains{static_cast<T>(loss.box), static_cast<T>(loss.distribution), static_cast<T>(loss.classes),
              static_cast<T>(loss.angle)},
        reg_max(loss.reg_max) {
    for (int level = 0; level < loss.grid.level_count; ++level) {
      boxes[level] = launch.in<S>(DflDetectionLoss::first_head + level);
      classes[level] = launch.in<S>(DflDetectionLoss::first_head + loss.grid.level_count + level);
    }
  }

  YOKE_HD const AnchorGrid& grid() const { return labels.grid; }
  YOKE_HD T factor(int term) const { return gains[term] / std::max(*weight_sum, T(1)); }
  YOKE_HD T class_weight(int id) const { return class_weights != nullptr ? class_weights[id] : T(1); }
  YOKE_HD Box<T> ground_truth(const Cell& cell) const {
    const AnchorGrid::Level& map = grid().levels[cell.level];
    return labels.box(assigned_gt[grid().index(cell)], map.width, map.height);
  }

  /// From a point to the left, top, right or bottom of its target, in cells.
  YOKE_HD T true_distance(const Cell& cell, int index) const {
    const Box<T> box = ground_truth(cell);
    const Point<T> at = geometry.unturned(assigned_gt[grid().index(cell)], box,
                                          {static_cast<T>(cell.x) + T(0.5), static_cast<T>(cell.y) + T(0.5)});
    return index == 0   ? at.x - box.left()
           : index == 1 ? at.y - box.top()
           : index == 2 ? box.right() - at.x
                        : box.bottom() - at.y;
  }
  /// The image's width or height in cells, whichever that distance runs along.
  YOKE_HD T extent(const Cell& cell, int index) const {
    const AnchorGrid::Level& map = grid().levels[cell.level];
    return static_cast<T>(index % 2 == 0 ? map.width : map.height);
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
    const T distance = std::max(T(0), std::min(true_distance(cell, index), static_cast<T>(reg_max - 1.01)));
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

  YOKE_HD T side_loss(const Cell& cell, int index) const {
    if (reg_max == 1)
      return std::abs(distances[grid().index(cell)][index] - true_distance(cell, index)) /
             extent(cell, index);
    const Side s = side(cell, index);
    return -s.log_probability(s.lower) * (1 - s.upper_weight) -
           s.log_probability(s.lower + 1) * s.upper_weight;
  }
  /// The derivatives by one side's channels of `gain * side_loss + by_distance * distance`.
  YOKE_HD void write_side_gradient(const Cell& cell, int index, T gain, T by_distance, S* slopes) const {
    const T distance = distances[grid().index(cell)][index];
    if (reg_max == 1) {
      const T error = distance - true_distance(cell, index);
      const T sign = error > 0 ? T(1) : error < 0 ? T(-1) : T(0);
      *slopes = static_cast<S>(gain * sign / extent(cell, index) + by_distance);
      return;
    }
    const Side s = side(cell, index);
    for (int bin = 0; bin < reg_max; ++bin) {
      const T p = std::exp(s.log_probability(bin));
      slopes[bin] =
          static_cast<S>(gain * (p - s.target(bin)) + by_distance * p * (static_cast<T>(bin) - distance));
    }
  }

  /// Adds a point's terms. The class loss is first summed as if every point were background, so only the
  /// difference from that is added here.
  YOKE_HD void operator()(int index, TermTotals& sums) const {
    YOKE_COUNT_VISIT();
    if (assigned_gt[index] < 0) return;
    const Cell cell = grid().locate(index);
    const Box<T> box = ground_truth(cell);
    sums[box_term] +=
        weights[index] * (1 - geometry.loss_iou(assigned_gt[index], box, cell, distances[index], overlap));
    if constexpr (Boxes::has_angles)
      sums[angle_term] +=
          weights[index] * geometry.angle_loss(assigned_gt[index], box, geometry.rotation_at(cell));
    for (int i = 0; i < 4; ++i) sums[dfl_term] += weights[index] * side_loss(cell, i) / 4;
    const int id = labels.class_of(assigned_gt[index]);
    sums[class_term] -=
        class_weight(id) * weights[index] * static_cast<T>(classes[cell.level][grid().pixel(cell)][id]);
  }

  YOKE_HD void write_gradient(const Cell& cell, T scale, S* box_slopes, S* class_slopes) const {
    const int index = grid().index(cell);
    const T* d = distances[index];
    const Dual<T> iou =
        geometry.loss_iou(assigned_gt[index], ground_truth(cell), cell, side_variables(d).data(), overlap);
    const T gain = scale * weights[index];
    for (int i = 0; i < 4; ++i) {
      write_side_gradient(cell, i, gain * factor(dfl_term) / 4, -gain * factor(box_term) * iou.slopes[i],
                          box_slopes + i * reg_max);
    }
    const int id = labels.class_of(assigned_gt[index]);
    const T probability = sigmoid(static_cast<T>(classes[cell.level][grid().pixel(cell)][id]));
    class_slopes[id] =
        static_cast<S>(scale * factor(class_term) * class_weight(id) * (probability - weights[index]));
  }

  /// The derivative by a point's angle logit, which turns the predicted box and also moves its centre.
  YOKE_HD T angle_slope(const Cell& cell) const {
    const int index = grid().index(cell);
    const Box<T> box = ground_truth(cell);
    const T* d = distances[index];
    const std::array<Dual<T>, 4> sides{d[0], d[1], d[2], d[3]};
    const Rotation<Dual<T>> turn = geometry.variable_rotation_at(cell);
    const Dual<T> iou = geometry.loss_iou(assigned_gt[index], box, cell, sides.data(), turn);
    const Dual<T> error = geometry.angle_loss(assigned_gt[index], box, turn);
    return weights[index] * (factor(angle_term) * error.slopes[0] - factor(box_term) * iou.slopes[0]);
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
    return summing_bytes() + (chunks() + backgrounds()) * sizeof(TermTotals);
  }

  /// For each class, the loss of one level's points if all were background.
  void sum_background(const Launch& launch, Rows<const S> logits, const T* class_weights, int level,
                      TermTotals* by_class) const {
    launch.sum_channels<S, 1>(
        op.grid.images * op.grid.cells_per_image(level), op.grid.classes, NoConstants{},
        [=] YOKE_KERNEL(int64_t row, auto lanes, int /*prepared*/, auto& sums) {
          using V = typename decltype(lanes)::V;
          const V x = lanes.load(logits[row]);
          sums[0] = sums[0] + select(x > V(0), x, V(0)) + log1p(exp(-abs(x)));
        },
        [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
          by_class[channel] = {{0, 0, totals[0], 0}};
          if (class_weights != nullptr) by_class[channel][class_term] *= class_weights[channel];
        });
  }

  void run(const Launch& launch) const {
    if (op.is_rotated)
      return sum_terms(launch,
                       RotatedBoxes<S>(launch, op.grid, op.has_direct_angles, op.weighs_classes ? 1 : 0));
    sum_terms(launch, UprightBoxes<S>{});
  }

  template <class Boxes>
  void sum_terms(const Launch& launch, const Boxes& boxes) const {
    const ForegroundTerms<S, Boxes> terms(launch, op, boxes);
    auto* partials = launch.workspace<TermTotals>(summing_bytes());
    launch.for_each_team(chunks(), SumChunk<most_dfl_terms, ForegroundTerms<S, Boxes>>{
                                       op.grid.cells(), chunk_points, partials, terms});
    for (int level = 0; level < op.grid.level_count; ++level) {
      sum_background(launch, terms.classes[level], terms.class_weights, level,
                     partials + chunks() + level * op.grid.classes);
    }

    T* total = launch.out<T>(DflDetectionLoss::Out::total).data;
    T* term_values = launch.out<T>(DflDetectionLoss::Out::terms).data;
    const auto images = static_cast<T>(op.images);
    const int64_t count = chunks() + backgrounds();
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      TermTotals sums = sum_partials(team, partials, count);
      if (!team.is_leader()) return;
      T sum = 0;
      for (int term = 0; term < (Boxes::has_angles ? most_dfl_terms : angle_term); ++term) {
        term_values[term] = static_cast<T>(sums[term]) * terms.factor(term);
        sum += term_values[term];
      }
      *total = sum * images;
    });
  }
};

template <class S>
struct DflDetectionLossGradKernel {
  using T = Real<S>;
  DflDetectionLossGrad op;

  void run(const Launch& launch) const {
    if (!op.loss.is_rotated)
      return write_gradients(launch, ForegroundTerms<S, UprightBoxes<S>>(launch, op.loss, {}));
    const ForegroundTerms<S, RotatedBoxes<S>> terms(
        launch, op.loss, {launch, op.loss.grid, op.loss.has_direct_angles, op.loss.weighs_classes ? 2U : 1U});
    write_gradients(launch, terms);
    write_angle_gradients(launch, terms);
  }

  void write_angle_gradients(const Launch& launch, const ForegroundTerms<S, RotatedBoxes<S>>& terms) const {
    const AnchorGrid& grid = op.loss.grid;
    const T* dtotal = launch.in<T>(launch.input_count() - 1).data;
    const auto images = static_cast<T>(op.loss.images);
    for (int level = 0; level < grid.level_count; ++level) {
      const TensorType& type = launch.output(2 * grid.level_count + level).type;
      const Rows<S> slopes = launch.out<S>(2 * grid.level_count + level);
      if (type.channels() > 1) fill_rows<S>(launch, type, slopes, 0);
      const int first = grid.first_cell(level);
      launch.for_each(type.rows(), [=] YOKE_KERNEL(int64_t row) {
        const int index = first + static_cast<int>(row);
        const T slope = terms.assigned_gt[index] < 0 ? 0 : terms.angle_slope(terms.grid().locate(index));
        *slopes[row] = static_cast<S>(*dtotal * images * slope);
      });
    }
  }

  /// Of the boxes and the classes.
  template <class Terms>
  void write_gradients(const Launch& launch, const Terms& terms) const {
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
        V gain(*dtotal * images * terms.factor(class_term));
        if (terms.class_weights != nullptr) gain = gain * lanes.load(terms.class_weights);
        lanes.store(class_slopes[row], gain * logistic(lanes.load(terms.classes[level][row])));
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
