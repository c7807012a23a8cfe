#include "ops/reduce/op.h"

#include "engine/autograd.h"
#include "ops/arithmetic/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

void require_axis(const TensorType& type, int axis) {
  require(is_floating(type.dtype) && axis >= 0 && axis < std::ssize(type.shape),
          "expected floating-point values with an axis {}, got {}", axis, type.str());
}

Value reduce(Value x, Reduce::Kind kind, const std::vector<int>& axes) {
  for (const int axis : axes) x = emit(Reduce{kind, axis}, {x});
  return x;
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

const RegisterExamples reduce_examples{
    {Reduce::name, [](Value x) { return sum(mean(max(x, {1}), {2}), {0}); }},
    {Softmax::name, [](Value x) { return softmax(x, 2, 2); }},
};

}  // namespace yoke
