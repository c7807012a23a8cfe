#pragma once

#include <vector>

#include "data/instances.h"
#include "tasks/metric.h"

namespace yoke {

/// What one pass over a split found.
struct EvalResult {
  Metrics metrics;
  /// For each example, what `yoke detect` would find in it by default, in its own pixels.
  std::vector<Instances> confident;
  /// The examples that could not be read, in order.
  std::vector<int> lost = {};
  /// The threshold that `confident` was found at.
  float confidence = 0;
};

}  // namespace yoke
