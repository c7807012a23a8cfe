// PyTorch's norms that keep no statistics, with their weights under `scope`.
#pragma once

#include "graph/scope.h"

namespace yoke {

constexpr double usual_norm_epsilon = 1e-5;

/// One value for each channel, starting as ones and as zeros.
struct NormWeights {
  Value weight, bias;

  NormWeights(const Scope& scope, int64_t channels);
};

/// nn.LayerNorm, over the channels of each pixel.
Value layer_norm(const Scope& scope, Value x, double epsilon = usual_norm_epsilon);

inline Scope::Initial always(double value) {
  return [value](Random&, int64_t) { return value; };
}

}  // namespace yoke
