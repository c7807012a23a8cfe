#include "ops/elementwise/op.h"

#include <algorithm>

#include "engine/autograd.h"
#include "ops/activation/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

using MathFunction = Elementwise::Function;

size_t operand_count(MathFunction function) {
  if (function < MathFunction::divide) return 1;
  return function < MathFunction::where ? 2 : 3;
}

Value apply_elementwise(MathFunction function, const std::vector<Operand>& operands) {
  Elementwise op{.function = function, .numbers = {}};
  Values tensors;
  Shape shape;
  for (const Operand& operand : operands) {
    op.numbers.push_back(operand.number);
    if (operand.number) continue;
    require(static_cast<bool>(operand.tensor), "{}: an operand is missing", Elementwise::name);
    tensors.push_back(operand.tensor);
    shape = broadcast_shapes(shape, operand.tensor.type().shape);
  }
  for (Value& tensor : tensors) tensor = broadcast(tensor, shape);
  return emit(std::move(op), tensors);
}

Value times(Value a, const Operand& b) {
  return b.number ? a * *b.number : a * b.tensor;
}

/// The gradient of the base of base^exponent. It is 0 for an exponent of 0, even where the base is 0.
Value pow_base_gradient(Value dy, Value base, const Operand& exponent) {
  if (!exponent.number) {
    return where(equal(exponent, 0), 0, dy * exponent.tensor * pow(base, exponent.tensor - 1));
  }
  if (*exponent.number == 0) return full(*dy.graph, dy.type(), 0);
  return dy * *exponent.number * pow(base, *exponent.number - 1);
}

/// The gradient of the exponent of y = base^exponent. It is 0 where the base is 0, unless y is infinite.
Value pow_exponent_gradient(Value dy, Value y, const Operand& base, Value exponent) {
  const Value bases = base.number ? full(*y.graph, y.type(), *base.number) : base.tensor;
  return dy * where(equal(bases, 0) * (exponent >= 0), 0, y * log(bases));
}

/// The gradient of operand `which`, given that of the result `y`. Null if it is 0 everywhere.
Value operand_gradient(MathFunction function, const std::vector<Operand>& operands, size_t which, Value y,
                       Value dy) {
  const Value x = operands[which].tensor;
  const Operand& other = operands[which == 0 ? operands.size() - 1 : 0];
  switch (function) {
    case MathFunction::exp:
      return dy * y;
    case MathFunction::log:
      return dy / x;
    case MathFunction::log1p:
      return dy / (x + 1);
    case MathFunction::sqrt:
      return dy / (2 * y);
    case MathFunction::abs:
      return dy * sign(x);
    case MathFunction::atan:
      return dy / (square(x) + 1);
    case MathFunction::softplus:
      return dy * sigmoid(x);
    case MathFunction::divide:
      return which == 0 ? apply_elementwise(function, {dy, other}) : -dy * y / x;
    case MathFunction::pow:
      return which == 0 ? pow_base_gradient(dy, x, other) : pow_exponent_gradient(dy, y, other, x);
    case MathFunction::minimum:
      return where(x > other, 0, where(equal(x, other), dy * 0.5, dy));
    case MathFunction::maximum:
      return where(x < other, 0, where(equal(x, other), dy * 0.5, dy));
    case MathFunction::where:
      if (which == 0) return {};
      return which == 1 ? where(operands[0].tensor, dy, 0) : where(operands[0].tensor, 0, dy);
    case MathFunction::floor:
    case MathFunction::sign:
    case MathFunction::less:
    case MathFunction::less_equal:
    case MathFunction::equal:
    case MathFunction::not_equal:
      break;
  }
  return {};
}

}  // namespace

Types Elementwise::infer(const Types& inputs) const {
  require(numbers.size() == operand_count(function), "expected {} operands, got {}", operand_count(function),
          numbers.size());
  require_inputs(inputs, std::ranges::count(numbers, std::optional<double>()));
  require(!inputs.empty() && is_floating(inputs[0].dtype),
          "expected a floating-point tensor; cast integers first");
  for (const TensorType& input : inputs) require_type(input, inputs[0]);
  return {inputs[0]};
}

void Elementwise::gradient(Backward& b) const {
  std::vector<Operand> operands;
  // For each input, its position among the operands.
  std::vector<size_t> positions;
  for (const std::optional<double>& number : numbers) {
    if (number) {
      operands.emplace_back(*number);
    } else {
      operands.emplace_back(b.input(positions.size()));
      positions.push_back(operands.size() - 1);
    }
  }
  for (size_t input = 0; input < positions.size(); ++input) {
    if (!b.wants(input)) continue;
    const Value gradient =
        operand_gradient(function, operands, positions[input], b.output(), b.output_grad());
    if (gradient) b.add(input, gradient);
  }
}

Types Cast::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  const DType from = inputs[0].dtype;
  const bool is_supported = from != dtype && (is_floating(from) || from == DType::i32) &&
                            is_floating(dtype) && std::max(size_of(from), size_of(dtype)) >= 4;
  require(is_supported, "cannot cast {} to {}", name_of(from), name_of(dtype));
  return {{dtype, inputs[0].shape}};
}

void Cast::gradient(Backward& b) const {
  b.add(0, cast(b.output_grad(), b.input(0).type().dtype));
}

Types Detach::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require(is_floating(inputs[0].dtype), "expected floating-point values, got {}", inputs[0].str());
  return inputs;
}

Value exp(Value x) {
  return apply_elementwise(MathFunction::exp, {x});
}

Value log(Value x) {
  return apply_elementwise(MathFunction::log, {x});
}

Value log1p(Value x) {
  return apply_elementwise(MathFunction::log1p, {x});
}

Value sqrt(Value x) {
  return apply_elementwise(MathFunction::sqrt, {x});
}

Value abs(Value x) {
  return apply_elementwise(MathFunction::abs, {x});
}

Value atan(Value x) {
  return apply_elementwise(MathFunction::atan, {x});
}

Value floor(Value x) {
  return apply_elementwise(MathFunction::floor, {x});
}

Value sign(Value x) {
  return apply_elementwise(MathFunction::sign, {x});
}

Value softplus(Value x) {
  return apply_elementwise(MathFunction::softplus, {x});
}

Value square(Value x) {
  return x * x;
}

Value sigmoid(Value x) {
  return activate(x, activations::sigmoid);
}

Value operator/(Value x, double divisor) {
  return apply_elementwise(MathFunction::divide, {x, divisor});
}

Value operator/(double dividend, Value x) {
  return apply_elementwise(MathFunction::divide, {dividend, x});
}

Value pow(Operand base, Operand exponent) {
  return apply_elementwise(MathFunction::pow, {base, exponent});
}

Value minimum(Operand a, Operand b) {
  return apply_elementwise(MathFunction::minimum, {a, b});
}

Value maximum(Operand a, Operand b) {
  return apply_elementwise(MathFunction::maximum, {a, b});
}

Value operator<(Operand a, Operand b) {
  return apply_elementwise(MathFunction::less, {a, b});
}

Value operator<=(Operand a, Operand b) {
  return apply_elementwise(MathFunction::less_equal, {a, b});
}

Value operator>(Operand a, Operand b) {
  return apply_elementwise(MathFunction::less, {b, a});
}

Value operator>=(Operand a, Operand b) {
  return apply_elementwise(MathFunction::less_equal, {b, a});
}

Value equal(Operand a, Operand b) {
  return apply_elementwise(MathFunction::equal, {a, b});
}

Value not_equal(Operand a, Operand b) {
  return apply_elementwise(MathFunction::not_equal, {a, b});
}

Value where(Value mask, Operand a, Operand b) {
  return apply_elementwise(MathFunction::where, {mask, a, b});
}

Value clamp_min(Value x, Operand low) {
  return low.number ? where(x <= low, low, x) : maximum(x, low);
}

Value clamp_max(Value x, Operand high) {
  return high.number ? where(x >= high, high, x) : minimum(x, high);
}

Value clamp(Value x, Operand low, Operand high) {
  return clamp_max(clamp_min(x, low), high);
}

Value binary_cross_entropy_with_logits(Value logits, Operand targets) {
  // This form keeps the small losses of both confident cases, which a difference of large terms would round
  // away.
  const Operand complement = targets.number ? Operand(1 - *targets.number) : Operand(1 - targets.tensor);
  return times(softplus(-logits), targets) + times(softplus(logits), complement);
}

Value detach(Value x) {
  return emit(Detach{}, {x});
}

Value cast(Value x, DType dtype) {
  if (x.type().dtype == dtype) return x;
  if (is_floating(x.type().dtype) && size_of(dtype) < 4) x = upcast(x);
  return emit(Cast{dtype}, {x});
}

Value upcast(Value x) {
  return cast(x, real_of(x.type().dtype));
}

const RegisterExamples elementwise_examples{
    {Elementwise::name, [](Value x) { return atan(exp(x)) + pow(softplus(x), x); }},
    {"exp", exp},
    {"log", [](Value x) { return log(x + 2); }},
    {"log1p", [](Value x) { return log1p(x * 0.5); }},
    {"sqrt", [](Value x) { return sqrt(x + 2); }},
    {"abs", abs},
    {"atan", atan},
    {"softplus", [](Value x) { return softplus(x * 8); }},
    {"pow",
     [](Value x) { return pow(x + 2, random_operand(x, x.type())) + pow(2, x) + 1 / pow(x + 2, 1.5); }},
    {"minimum", [](Value x) { return minimum(x, random_operand(x, x.type())); }},
    {"maximum", [](Value x) { return maximum(x, random_operand(x, x.type())); }},
    {"clamp", [](Value x) { return clamp(x, -0.5, 0.25); }},
    {"where", [](Value x) { return where(x > 0, x, random_operand(x, x.type())); }},
    {"binary_cross_entropy_with_logits",
     [](Value x) { return binary_cross_entropy_with_logits(x * 8, sigmoid(random_operand(x, x.type()))); }},
    {"floor", [](Value x) { return upcast(x) * floor(arange_like(x, 3) / 7); }},
    {Cast::name, [](Value x) { return upcast(x * 2); }},
    {Detach::name, [](Value x) { return x * detach(sign(x)); }},
};

}  // namespace yoke
