#include "engine/kernel.h"

#include "ops/detection/decoding.h"
#include "ops/detection/points.h"
#include "ops/point_decode/op.h"

namespace yoke {
namespace {

/// A thread takes one side, so adjacent threads read adjacent logits.
template <class S>
struct DflDecodeKernel {
  using T = Real<S>;
  DflDecode op;

  void run(const Launch& launch) const {
    if (op.reg_max == 1) return gather_distances(launch);
    if (op.reg_max == 16) return expect_distances<16>(launch);
    expect_distances<0>(launch);
  }

  void gather_distances(const Launch& launch) const {
    const auto heads = input_heads<S>(launch, op.grid);
    const auto distances = launch.out<T>();
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      const S* sides = heads[heads.grid.locate(static_cast<int>(index))];
      for (int i = 0; i < 4; ++i) distances[index][i] = static_cast<T>(sides[i]);
    });
  }

  /// `Bins` is `reg_max`, so that the weights can stay in registers, or 0 for any number.
  template <int Bins>
  void expect_distances(const Launch& launch) const {
    const auto heads = input_heads<S>(launch, op.grid);
    T* distances = launch.out<T>().data;
    const int given_bins = op.reg_max;
    launch.for_each(int64_t{4} * op.grid.cells(), [=] YOKE_KERNEL(int64_t side) {
      const int reg_max = Bins > 0 ? Bins : given_bins;
      const S* logits = heads[heads.grid.locate(static_cast<int>(side / 4))] + side % 4 * reg_max;
      auto top = static_cast<T>(logits[0]);
      for (int bin = 1; bin < reg_max; ++bin) top = std::max(top, static_cast<T>(logits[bin]));
      std::array<T, (Bins > 0 ? Bins : highest_reg_max)> weights;
      for_each_lanes<T>(reg_max, [&](auto lanes) {
        lanes.store(weights.data(), exp(lanes.load(logits) - typename decltype(lanes)::V(top)));
      });
      T total = 0;
      T moment = 0;
      for (int bin = 0; bin < reg_max; ++bin) {
        total += weights[bin];
        moment += weights[bin] * static_cast<T>(bin);
      }
      distances[side] = moment / total;
    });
  }
};

struct Unchanged {
  template <class V>
  YOKE_KERNEL V operator()(V values) const {
    return values;
  }
};

template <class S>
struct DecodePointsKernel {
  using T = Real<S>;
  DecodePoints op;

  void run(const Launch& launch) const {
    const AnchorGrid grid = op.grid;
    const auto heads = input_heads<S>(launch, grid);
    const auto distances = launch.in<T>(0);
    const auto predictions = launch.out<T>();
    write_probabilities<S>(launch, heads, grid.classes,
                           {predictions.data + first_class_logit, predictions.pitch});
    launch.for_each(grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      const auto cell = grid.locate(static_cast<int>(index));
      T* row = predictions[grid.prediction_row(cell)];
      const T* sides = distances[index];
      const Box<T> box = box_around(cell, sides[0], sides[1], sides[2], sides[3]);
      const auto stride = static_cast<T>(grid.levels[cell.level].stride);
      row[0] = box.x * stride;
      row[1] = box.y * stride;
      row[2] = box.width * stride;
      row[3] = box.height * stride;
      T best = std::numeric_limits<T>::min();
      for (int i = first_class_logit; i < grid.logits(); ++i) best = std::max(best, row[i]);
      row[first_class_logit - 1] = best;
    });
    if (op.extras.kind == PointExtras::Kind::coefficients) copy_coefficients(launch);
    if (op.extras.kind == PointExtras::Kind::keypoints) decode_keypoints(launch);
    if (op.extras.kind == PointExtras::Kind::angle) decode_angles(launch);
  }

  Rows<T> extra_columns(const Launch& launch) const {
    return {launch.out<T>().data + op.grid.logits(), launch.out<T>().pitch};
  }

  void copy_coefficients(const Launch& launch) const {
    map_to_predictions<S>(launch, input_heads<S>(launch, op.grid, 1), op.extras.width, extra_columns(launch),
                          Unchanged{});
  }

  void decode_keypoints(const Launch& launch) const {
    const auto heads = input_heads<S>(launch, op.grid, 1);
    const Rows<T> columns = extra_columns(launch);
    const PointExtras extras = op.extras;
    // A SIMD sigmoid of every value is quicker than a scalar one of each visibility.
    if (extras.values_per_keypoint == 3) write_probabilities<S>(launch, heads, extras.width, columns);
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      const auto cell = heads.grid.locate(static_cast<int>(index));
      const auto stride = static_cast<T>(heads.grid.levels[cell.level].stride);
      const S* values = heads[cell];
      T* row = columns[heads.grid.prediction_row(cell)];
      for (int i = 0; i < extras.width; i += extras.values_per_keypoint) {
        row[i] = decode_keypoint(static_cast<T>(values[i]), cell.x, extras.is_direct) * stride;
        row[i + 1] = decode_keypoint(static_cast<T>(values[i + 1]), cell.y, extras.is_direct) * stride;
      }
    });
  }

  /// Also moves each centre, since the distances are along the turned axes.
  void decode_angles(const Launch& launch) const {
    const bool is_direct = op.extras.is_direct;
    const auto heads = input_heads<S>(launch, op.grid, 1);
    const auto distances = launch.in<T>(0);
    const auto predictions = launch.out<T>();
    launch.for_each(op.grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      const auto cell = heads.grid.locate(static_cast<int>(index));
      const auto stride = static_cast<T>(heads.grid.levels[cell.level].stride);
      const T angle = decode_angle(static_cast<T>(*heads[cell]), is_direct);
      const T* d = distances[index];
      const Box<T> box = box_around(cell, d[0], d[1], d[2], d[3], std::cos(angle), std::sin(angle));
      T* row = predictions[heads.grid.prediction_row(cell)];
      row[0] = box.x * stride;
      row[1] = box.y * stride;
      row[heads.grid.logits()] = angle;
    });
  }
};

const RegisterKernels<DflDecodeKernel, DecodePointsKernel> point_decode_kernels;

}  // namespace
}  // namespace yoke
