#pragma once

#include "engine/graph.h"

namespace yoke {

/// (a, b) -> the matrix product over the last two axes. Any axes before those must be the same in both.
struct MatMul {
  static constexpr auto name = "matmul";
  /// Use the transpose of `a`, which costs nothing.
  bool transposes_first = false;

  struct Sizes {
    int64_t products, rows, columns, depth;
  };
  Sizes sizes(const Types& inputs) const;
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  double flops(const Types& inputs, const Types& outputs) const {
    return 2 * static_cast<double>(outputs[0].elements()) * static_cast<double>(sizes(inputs).depth);
  }
};

inline Value matmul(Value a, Value b) {
  return emit(MatMul{}, {a, b});
}

}  // namespace yoke
