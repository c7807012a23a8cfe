#pragma once

#include "engine/graph.h"

namespace yoke {

struct PoolAxis {
  int size = 1, stride = 1, padding = 0;
  /// Extra padding at the end of the axis only.
  int trailing = 0;

  /// How many windows an axis of `length` pixels has. Refuses a window that makes no sense or does not fit.
  int64_t pooled_size(int64_t length) const;
};

/// (x) -> (y, winners). A winner is the position in its window of the first maximum, in row-major order.
struct MaxPool {
  static constexpr auto name = "max_pool";
  PoolAxis down, across;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (dy, winners[, addend]) -> dx + addend
struct MaxPoolGrad {
  static constexpr auto name = "max_pool_grad";
  MaxPool pool;
  TensorType input;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {2}}; }
};

/// Pools over a square window.
Value max_pool(Value x, const PoolAxis& axis);

}  // namespace yoke
