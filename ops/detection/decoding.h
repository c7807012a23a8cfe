// The step of decoding that is the same with anchors and without.
#pragma once

#include "ops/activation/logistic.h"
#include "ops/detection/views.h"

namespace yoke {

template <class S>
struct DecodedRow {
  const S* logits;
  Real<S>* prediction;
};

/// Writes the sigmoid of each cell's first `count` logits to its row of `predictions`.
template <class S>
void write_probabilities(const Launch& launch, const Heads<const S> heads, int count,
                         const Rows<Real<S>> predictions) {
  launch.touching(predictions)
      .template map_rows<S>(
          heads.grid.cells(), count,
          [=] YOKE_KERNEL(int64_t index) {
            const auto cell = heads.grid.locate(static_cast<int>(index));
            return DecodedRow<S>{heads[cell], predictions[heads.grid.prediction_row(cell)]};
          },
          [=] YOKE_KERNEL(const DecodedRow<S>& row, auto lanes) {
            lanes.store(row.prediction, logistic(lanes.load(row.logits)));
          });
}

}  // namespace yoke
