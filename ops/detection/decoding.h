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

/// Writes `function` of each cell's first `count` logits to its row of `predictions`.
template <class S, class Function>
void map_to_predictions(const Launch& launch, const Heads<const S> heads, int count,
                        const Rows<Real<S>> predictions, const Function function) {
  launch.touching(predictions)
      .template map_rows<S>(
          heads.grid.cells(), count,
          [=] YOKE_KERNEL(int64_t index) {
            const auto cell = heads.grid.locate(static_cast<int>(index));
            return DecodedRow<S>{heads[cell], predictions[heads.grid.prediction_row(cell)]};
          },
          [=] YOKE_KERNEL(const DecodedRow<S>& row, auto lanes) {
            lanes.store(row.prediction, function(lanes.load(row.logits)));
          });
}

struct Probability {
  template <class V>
  YOKE_KERNEL V operator()(V logits) const {
    return logistic(logits);
  }
};

template <class S>
void write_probabilities(const Launch& launch, const Heads<const S> heads, int count,
                         const Rows<Real<S>> predictions) {
  map_to_predictions<S>(launch, heads, count, predictions, Probability{});
}

}  // namespace yoke
