// Arithmetic on values, and `grad`.
//
//     const Value loss = sum((x - target) * (x - target) * 0.5);
//     const Value dx = grad(loss, {x})[0];
//
// ops/elementwise/op.h has the other functions of single elements, and division with a number.
#pragma once

#include "engine/graph.h"
#include "ops/constant/op.h"

namespace yoke {

/// (a, b) -> a + b. `b` has the type of `a`, or one value for each channel.
struct Add {
  static constexpr auto name = "add";
  static constexpr bool is_cheap = true;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0, 1}}; }
};

/// (a, b) -> a * b, with `b` as in Add.
struct Multiply {
  static constexpr auto name = "multiply";
  static constexpr bool is_cheap = true;

  Types infer(const Types& inputs) const { return Add{}.infer(inputs); }
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0, 1}}; }
};

/// (a, b) -> a / b, both of one type.
struct Divide {
  static constexpr auto name = "divide";
  static constexpr bool is_cheap = true;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0, 1}}; }
};

/// (x) -> x * scale + shift
struct Affine {
  static constexpr auto name = "affine";
  static constexpr bool is_cheap = true;
  double scale = 1, shift = 0;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

/// (a) or (a, b) -> for each channel, the sum over all rows of a, or of a * b. For gradient rules and norms.
struct SumRows {
  static constexpr auto name = "sum_rows";

  Types infer(const Types& inputs) const;
};

/// (state, x): state = keep * state + gain * x, which BLAS calls axpby.
struct Blend {
  static constexpr auto name = "blend";
  static constexpr OpTraits traits{.is_effect = true};
  double keep = 1, gain = 1;

  Types infer(const Types& inputs) const;
};

/// (state, x, state, x, ...): each state += gain * x, for many small tensors in one launch. Each x has the
/// type of its state, or the node's 16-bit type.
struct AccumulateMany {
  static constexpr auto name = "accumulate_many";
  static constexpr OpTraits traits{.is_effect = true};
  static constexpr size_t max_pairs = 64;
  double gain = 1;

  Types infer(const Types& inputs) const;
};

// These broadcast by NumPy's rules.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
inline Value operator+(Value x, double shift) {
  return emit(Affine{1, shift}, {x});
}
inline Value operator*(Value x, double scale) {
  return emit(Affine{scale, 0}, {x});
}
inline Value operator+(double shift, Value x) {
  return x + shift;
}
inline Value operator*(double scale, Value x) {
  return x * scale;
}
inline Value operator-(Value x, double shift) {
  return x + -shift;
}
inline Value operator-(double shift, Value x) {
  return emit(Affine{-1, shift}, {x});
}
inline Value operator-(Value x) {
  // Adding -0 changes nothing, whereas adding +0 would turn -0 into +0.
  return -0.0 - x;
}

/// The gradient of `output` with respect to each value in `wanted`. `seed` is the gradient of `output`
/// itself, and defaults to ones.
Values grad(Value output, const Values& wanted, Value seed = {});

}  // namespace yoke
