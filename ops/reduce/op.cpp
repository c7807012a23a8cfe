#include "ops/reduce/op.h"

#include "engine/autograd.h"
#include "ops/elementwise/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

Value reduce(Value x, Reduce::Kind kind, const std::vector<int>& axes) {
  for (const int axis : axes) x = emit(Reduce{kind, axis}, {x});
  return x;
}

/// The leading axes go first, since the kernel is quickest on those.
Value reduce_all(Value x, Reduce::Kind kind) {
  for (int axis = 0; axis < std::ssize(x.type().shape); ++axis) {
    if (x.type().shape[axis] > 1) x = emit(Reduce{kind, axis}, {x});
  }
  return reshape(x, {1});
}

}  // namespace

Types Reduce::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_axis(inputs[0], axis);
  TensorType type = inputs[0];
  type.shape[axis] = 1;
  return {type};
}

void Reduce::gradient(Backward& b) const {
  if (kind == Kind::max)
    return b.add(0, emit(ReduceMaxGrad{axis}, {b.output_grad(), b.input(0), b.output()}));
  const Shape& shape = b.input(0).type().shape;
  const Value dy = b.output_grad();
  b.add(0, broadcast(kind == Kind::mean ? dy * (1 / static_cast<double>(shape[axis])) : dy, shape));
}

void Broadcast::gradient(Backward& b) const {
  Value total = b.output_grad();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (b.input(0).type().shape[axis] != shape[axis]) total = sum(total, {axis});
  }
  b.add(0, total);
}

void Repeat::gradient(Backward& b) const {
  b.add(0, reshape(sum(reshape(b.output_grad(), {copies, -1}), {0}), b.input(0).type().shape));
}

Types ReduceMaxGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 3);
  require_type(inputs[0], Reduce{Reduce::Kind::max, axis}.infer({inputs[1]})[0]);
  require_type(inputs[2], inputs[0]);
  return {inputs[1]};
}

Types Softmax::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_axis(inputs[0], axis);
  require(scale > 0, "the scale must be positive, not {}", scale);
  return inputs;
}

void Softmax::gradient(Backward& b) const {
  b.add(0, emit(SoftmaxGrad{*this}, {b.output_grad(), b.output()}));
}

Types SoftmaxGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], inputs[0]);
  return softmax.infer({inputs[0]});
}

Value sum(Value x, const std::vector<int>& axes) {
  return reduce(x, Reduce::Kind::sum, axes);
}

Value mean(Value x, const std::vector<int>& axes) {
  return reduce(x, Reduce::Kind::mean, axes);
}

Value max(Value x, const std::vector<int>& axes) {
  return reduce(x, Reduce::Kind::max, axes);
}

Value min(Value x, const std::vector<int>& axes) {
  return -max(-x, axes);
}

Value sum(Value x) {
  return reduce_all(x, Reduce::Kind::sum);
}

Value mean(Value x) {
  return reduce_all(x, Reduce::Kind::mean);
}

Value argmax(Value x, int axis) {
  const Value values = upcast(detach(x));
  const Value is_lower = values < max(values, {axis});
  const Value positions = arange_like(values, axis);
  return min(where(is_lower, max(positions, {axis}), positions), {axis});
}

Value argmin(Value x, int axis) {
  return argmax(-x, axis);
}

Value log_softmax(Value x, int axis) {
  // Any shift gives the same result, and this one keeps exp from overflowing.
  const Value shifted = x - max(detach(x), {axis});
  return shifted - log(sum(exp(shifted), {axis}));
}

const RegisterExamples reduce_examples{
    {Reduce::name, [](Value x) { return sum(mean(max(x, {1}), {2}), {0}); }},
    {Softmax::name, [](Value x) { return softmax(x, 2, 2); }},
    {"log_softmax", [](Value x) { return log_softmax(upcast(x), 3); }},
    {"min", [](Value x) { return min(x, {1}); }},
    {"argmax", [](Value x) { return upcast(x) * argmax(arange_like(x, 3) * 3 + upcast(x), 3); }},
    {"argmin", [](Value x) { return upcast(x) + argmin(upcast(x) - arange_like(x, 3) * 3, 3); }},
};

}  // namespace yoke
