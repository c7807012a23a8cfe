#pragma once

#include <cmath>
#include <limits>

#include "engine/portable.h"
#include "ops/optimizer/op.h"

namespace yoke {

/// What undoes the loss scale and clips the gradient, or zero if the gradient is not finite. The `squares`
/// add up to its squared norm.
template <class T>
YOKE_HD double gradient_factor(const T* squares, int64_t count, double loss_scale, double max_norm) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += squares[i];
  const bool is_finite = total <= std::numeric_limits<double>::max();
  if (!is_finite) return 0;
  const double clip = max_norm / (std::sqrt(total) / loss_scale + 1e-6);
  return (max_norm > 0 && clip < 1 ? clip : 1) / loss_scale;
}

}  // namespace yoke
