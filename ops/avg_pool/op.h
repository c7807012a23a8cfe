#pragma once

#include "ops/max_pool/op.h"

namespace yoke {

/// (x) -> the mean of each window.
struct AvgPool {
  static constexpr auto name = "avg_pool";
  static constexpr bool is_cheap = true;
  PoolAxis down, across;
  /// Whether the padding counts as zeros, as it does in PyTorch by default, or is left out of the mean.
  bool counts_padding = true;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (dy[, addend]) -> dx + addend
struct AvgPoolGrad {
  static constexpr auto name = "avg_pool_grad";
  AvgPool pool;
  TensorType input;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {1}}; }
};

/// Pools over a square window. For the mean of a whole axis, see ops/reduce/op.h.
inline Value avg_pool(Value x, const PoolAxis& axis, bool counts_padding = true) {
  return emit(AvgPool{axis, axis, counts_padding}, {x});
}

}  // namespace yoke
