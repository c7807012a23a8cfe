// Functions of single elements, for composing a loss or a decoder whose gradient autograd then derives.
//
//     const Value error = abs(upcast(predicted) - target);
//     const Value huber = where(error < 1, 0.5 * square(error), error - 0.5);
//     const Value loss = sum(huber * is_positive) / clamp_min(sum(is_positive), 1);
//
// Operands broadcast as in NumPy, and must have one floating-point type. A mask is a tensor of that type that
// holds 0 and 1, so `a * b` is "and", and `1 - a` is "not". Values and gradients are PyTorch's.
#pragma once

#include <optional>

#include "engine/graph.h"
#include "ops/arithmetic/op.h"

namespace yoke {

/// (the operands that are tensors) -> one function of the operands, element by element.
///
/// All the functions have one kernel, which switches at run time and uses the exact functions of <cmath>.
struct Elementwise {
  static constexpr auto name = "elementwise";
  static constexpr bool is_cheap = true;
  static constexpr size_t max_operands = 3;
  /// In order of their numbers of operands: one from `exp` on, two from `divide` on, and three for `where`.
  enum class Function {
    exp,
    log,
    log1p,
    sqrt,
    abs,
    atan,
    floor,
    sign,
    softplus,
    divide,
    pow,
    minimum,
    maximum,
    less,
    less_equal,
    equal,
    not_equal,
    where,
  };

  Function function;
  /// For each operand, its value if it is a number. Each of the others is the node's next input.
  std::vector<std::optional<double>> numbers;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0, 1, 2}}; }
};

/// (x) -> x in another floating-point type. x may also be i32. One of the two types has 32 bits or more.
struct Cast {
  static constexpr auto name = "cast";
  static constexpr bool is_cheap = true;
  DType dtype;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (x) -> x, as a constant.
struct Detach {
  static constexpr auto name = "detach";
  static constexpr bool is_cheap = true;
  static constexpr OpTraits traits{.stops_gradient = true};

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.views_from_channel = 0}; }
};

/// A tensor or a number. At least one operand of a function must be a tensor.
struct Operand {
  Value tensor = {};
  std::optional<double> number = {};

  Operand(Value value) : tensor(value) {}   // NOLINT(google-explicit-constructor)
  Operand(double value) : number(value) {}  // NOLINT(google-explicit-constructor)
};

Value exp(Value x);
Value log(Value x);
Value log1p(Value x);
Value sqrt(Value x);
Value square(Value x);
/// The gradient at 0 is 0.
Value abs(Value x);
Value atan(Value x);
Value floor(Value x);
Value sign(Value x);
Value sigmoid(Value x);
/// log(1 + exp(x)), without overflow.
Value softplus(Value x);

/// Correctly rounded, so `floor(index / width)` is exact.
Value operator/(Value x, double divisor);
Value operator/(double dividend, Value x);
Value pow(Operand base, Operand exponent);

/// Equal operands each get half of the gradient. A NaN in either gives NaN.
Value minimum(Operand a, Operand b);
Value maximum(Operand a, Operand b);
/// Where x equals a bound, its gradient is 0 if the bound is a number, and half if it is a tensor. That is
/// the rule of PyTorch 2.16.
Value clamp(Value x, Operand low, Operand high);
Value clamp_min(Value x, Operand low);
Value clamp_max(Value x, Operand high);

// These give masks, which have no gradient.
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value equal(Operand a, Operand b);
Value not_equal(Operand a, Operand b);

/// `a` where the mask is not 0, and `b` elsewhere. The operand that is not taken gets a gradient of 0. As in
/// PyTorch, 0 times an infinite derivative is NaN, so write `log(where(x > 0, x, 1))` and not
/// `where(x > 0, log(x), 0)`.
Value where(Value mask, Operand a, Operand b);

/// The loss of each element, with no reduction.
Value binary_cross_entropy_with_logits(Value logits, Operand targets);

Value detach(Value x);
Value cast(Value x, DType dtype);
/// Casts 16-bit values to float32 and leaves others as they are. Start a loss with this and not with a cast
/// to float32, which would spoil `yoke gradcheck`'s finite differences in float64.
Value upcast(Value x);

}  // namespace yoke
