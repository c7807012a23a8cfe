#pragma once

#include "engine/portable.h"

namespace yoke {

/// The sigmoid of a SIMD pack.
template <class V>
YOKE_KERNEL V logistic(V x) {
  return V(1) / (V(1) + exp(-x));
}

}  // namespace yoke
