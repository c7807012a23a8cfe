// Reductions and softmax. A reduced axis keeps a size of 1, so the result broadcasts against the input.
//
//     const Value centred = x - mean(x, {1, 2});
//
// These ops are quickest on an axis before the last, where they work on many channels at once.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x) -> one value in place of all those along `axis`, which keeps a size of 1.
struct Reduce {
  static constexpr auto name = "reduce";
  enum class Kind { sum, mean, max };
  Kind kind;
  int axis;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (dy, x, y) -> dx, which is dy at the first maximum and zero elsewhere.
struct ReduceMaxGrad {
  static constexpr auto name = "reduce_max_grad";
  int axis;

  Types infer(const Types& inputs) const;
};

/// (x) -> exp(scale * x), divided by its sum along `axis`. The scale is positive.
struct Softmax {
  static constexpr auto name = "softmax";
  int axis;
  double scale = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

/// (dy, y) -> dx
struct SoftmaxGrad {
  static constexpr auto name = "softmax_grad";
  Softmax softmax;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0, 1}}; }
};

Value sum(Value x, const std::vector<int>& axes);
Value mean(Value x, const std::vector<int>& axes);
/// The gradient of `max` and `min` goes to the first of equal values, as that of torch.max(x, dim) does.
Value max(Value x, const std::vector<int>& axes);
Value min(Value x, const std::vector<int>& axes);
/// Over all elements. The result has the shape {1}.
Value sum(Value x);
Value mean(Value x);

/// The position of the first maximum or minimum, as a whole number in float32, or in float64 if x is.
Value argmax(Value x, int axis);
Value argmin(Value x, int axis);

Value log_softmax(Value x, int axis);
inline Value softmax(Value x, int axis, double scale = 1) {
  return emit(Softmax{axis, scale}, {x});
}

}  // namespace yoke
