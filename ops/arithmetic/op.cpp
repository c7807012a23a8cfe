#include "ops/arithmetic/op.h"

#include <algorithm>

#include "engine/autograd.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

bool broadcasts(const Backward& b) {
  return b.input(1).type() != b.input(0).type();
}

Values broadcast_together(Value a, Value b) {
  Shape shape = a.type().shape;
  Shape other = b.type().shape;
  if (shape.size() < other.size()) std::swap(shape, other);
  std::transform(other.rbegin(), other.rend(), shape.rbegin(), shape.rbegin(),
                 [](int64_t x, int64_t y) { return std::max(x, y); });
  return {broadcast(a, shape), broadcast(b, shape)};
}

/// One value for each channel needs no copies.
Value combine(Op commutative, Value a, Value b) {
  if (b.type() == a.type().per_channel()) return emit(std::move(commutative), {a, b});
  if (a.type() == b.type().per_channel()) return emit(std::move(commutative), {b, a});
  return emit(std::move(commutative), broadcast_together(a, b));
}

}  // namespace

Types Add::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  if (inputs[1] != inputs[0].per_channel()) require_type(inputs[1], inputs[0]);
  return {inputs[0]};
}

void Add::gradient(Backward& b) const {
  const Value dy = b.output_grad();
  if (b.wants(1)) b.add(1, broadcasts(b) ? emit(SumRows{}, {dy}) : dy);
  b.add(0, dy);
}

void Multiply::gradient(Backward& b) const {
  const Value dy = b.output_grad();
  if (b.wants(1)) b.add(1, broadcasts(b) ? emit(SumRows{}, {dy, b.input(0)}) : dy * b.input(0));
  if (b.wants(0)) b.add(0, dy * b.input(1));
}

Types Divide::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], inputs[0]);
  return {inputs[0]};
}

void Divide::gradient(Backward& b) const {
  const Value share = b.output_grad() / b.input(1);
  if (b.wants(1)) b.add(1, share * b.output() * -1.0);
  b.add(0, share);
}

Types Affine::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  return inputs;
}

void Affine::gradient(Backward& b) const {
  b.add(0, scale == 1 ? b.output_grad() : b.output_grad() * scale);
}

Value operator+(Value a, Value b) {
  return combine(Add{}, a, b);
}

Value operator-(Value a, Value b) {
  return a + b * -1.0;
}

Value operator*(Value a, Value b) {
  return combine(Multiply{}, a, b);
}

Value operator/(Value a, Value b) {
  return emit(Divide{}, broadcast_together(a, b));
}

Types SumRows::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  require_type(inputs.back(), inputs[0]);
  return {inputs[0].per_channel()};
}

Types Fill::infer(const Types& inputs) const {
  require_inputs(inputs, 0);
  return {type};
}

Types AccumulateMany::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 2 * max_pairs);
  require(inputs.size() % 2 == 0, "expected pairs of a state and what is added to it");
  DType narrow = inputs[0].dtype;
  for (size_t i = 0; i < inputs.size(); i += 2) {
    require_type(inputs[i], {inputs[0].dtype, inputs[i].shape});
    Blend{}.infer({inputs[i], inputs[i + 1]});
    if (inputs[i + 1].dtype == inputs[0].dtype) continue;
    require(narrow == inputs[0].dtype || narrow == inputs[i + 1].dtype, "two 16-bit types are mixed");
    narrow = inputs[i + 1].dtype;
  }
  return {};
}

Types Blend::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[0], {real_of(inputs[1].dtype), inputs[1].shape});
  return {};
}

Values grad(Value output, const Values& wanted, Value seed) {
  if (!seed) seed = output.graph->add(Fill{output.type(), 1}, {})[0];
  return backpropagate(output, seed, wanted, Add{});
}

const RegisterExamples arithmetic_examples{
    {Add::name, [](Value x) { return x + random_operand(x, x.type().per_channel()); }},
    {Multiply::name,
     [](Value x) { return x * random_operand(x, x.type()) * random_operand(x, x.type().per_channel()); }},
    {Divide::name, [](Value x) { return x / (random_operand(x, x.type()) + 2); }},
    {Affine::name,
     [](Value x) {
       return emit(Affine{2, 3}, {x});
     }},
};

}  // namespace yoke
