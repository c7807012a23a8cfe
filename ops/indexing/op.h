// Ops that pick elements by position.
//
//     const Value best = argmax(scores, 1);           // [images, 1, classes]
//     const Value picked = gather(quality, 1, best);  // from [images, points, classes]
//
// An index is a whole number in a floating-point tensor, so every other op works on indices too.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x, indices) -> y, where y[i, j, k] = x[i, indices[i, j, k], k] and j is the position along `axis`. An
/// index that is out of range gives 0. The indices are float32, or float64 if x is.
struct Gather {
  static constexpr auto name = "gather";
  int axis;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (dy, indices) -> dx, with `size` positions along `axis`. Repeated indices are summed in a fixed order.
struct GatherGrad {
  static constexpr auto name = "gather_grad";
  int axis;
  int64_t size;

  Types infer(const Types& inputs) const;
};

/// As torch.take_along_dim: x and the indices have the same number of axes, and all but `axis` broadcast. An
/// index that is out of range, such as -1 for "none", gives 0.
Value gather(Value x, int axis, Value indices);

/// Adds a last axis of `classes` values, which are 1 at the index and 0 elsewhere. The result is float32, or
/// float64 if the indices are.
Value one_hot(Value indices, int64_t classes);

}  // namespace yoke
