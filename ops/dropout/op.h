// Dropout without a generator's state. Whether an element is dropped is a hash of its image's key, the layer
// and its position. So the gradient needs no stored mask, and every back end drops the same elements.
//
// graph/modules/dropout.h is the layer that models use.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x, keys) -> x with each element set to zero with `probability`, and the others scaled to keep the mean.
/// `keys` has a whole number below `key_limit` for each image, in float32, or in float64 if x is.
struct Dropout {
  static constexpr auto name = "dropout";
  static constexpr bool is_cheap = true;
  static constexpr int key_limit = 1 << 24;
  double probability = 0.5;
  /// Tells the layers of one model apart.
  uint32_t layer = 0;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

}  // namespace yoke
