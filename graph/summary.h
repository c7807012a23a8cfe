#pragma once

#include "graph/model.h"

namespace yoke {

struct LayerSummary {
  /// Height, width and channels; for the head, the predictions and their values.
  Shape output;
  int64_t parameters = 0;
  /// Of its convolutions, forward, for one image.
  double flops = 0;
};

/// Each top-level layer, for an input of this size, as it is in training.
std::vector<LayerSummary> summarize(const Model& model, int width, int height);

}  // namespace yoke
