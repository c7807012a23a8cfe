#include "engine/kernel.h"

#include "ops/detection/decoding.h"
#include "ops/detection/points.h"
#include "ops/point_decode/op.h"

namespace yoke {
namespace {

/// In three passes, so that the exponentials are taken on whole vectors.
template <class S>
struct ExpectDistancesKernel {
  using T = Real<S>;
  ExpectDistances op;

  size_t workspace_bytes(const Node& /*node*/) const { return sizeof(T) * 4 * box_bins * op.grid.cells(); }
  void run(const Launch& launch) const {
    const AnchorGrid grid = op.grid;
    const auto heads = input_heads<S>(launch, grid);
    T* bins = launch.workspace<T>();
    T* distances = launch.out<T>().data;
    launch.for_each(grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      const S* logits = heads[grid.locate(static_cast<int>(index))];
      for (int first = 0; first < 4 * box_bins; first += box_bins) {
        auto top = static_cast<T>(logits[first]);
        for (int bin = 1; bin < box_bins; ++bin) top = std::max(top, static_cast<T>(logits[first + bin]));
        for (int bin = first; bin < first + box_bins; ++bin)
          bins[index * 4 * box_bins + bin] = static_cast<T>(logits[bin]) - top;
      }
    });
    const Rows<T> rows{bins, 4 * box_bins};
    launch.map_channels<T>(grid.cells(), rows.pitch, [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(rows[row], exp(lanes.load(rows[row])));
    });
    launch.for_each(int64_t{4} * grid.cells(), [=] YOKE_KERNEL(int64_t side) {
      T total = 0;
      T moment = 0;
      for (int bin = 0; bin < box_bins; ++bin) {
        total += bins[side * box_bins + bin];
        moment += bins[side * box_bins + bin] * static_cast<T>(bin);
      }
      distances[side] = moment / total;
    });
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
      row[objectness_logit] = best;
      for (int i = first_class_logit; i < grid.logits(); ++i) row[i] /= best;
    });
  }
};

const RegisterKernels<ExpectDistancesKernel, DecodePointsKernel> registered;

}  // namespace
}  // namespace yoke
