#include "ops/arithmetic/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"
#include "ops/layout/op.h"
#include "ops/modulate/op.h"

namespace yoke {
namespace {

bool has_per_channel_operand(const Backward& b) {
  return b.input(1).type() != b.input(0).type();
}

Values broadcast_together(Value a, Value b) {
  const Shape shape = broadcast_shapes(a.type().shape, b.type().shape);
  return {broadcast(a, shape), broadcast(b, shape)};
}

/// Add and Multiply read an operand with one value for each channel directly, with no broadcast copy.
Value emit_commutative(Op commutative, Value a, Value b) {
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
  if (b.wants(1)) b.add(1, has_per_channel_operand(b) ? emit(SumRows{}, {dy}) : dy);
  b.add(0, dy);
}

void Multiply::gradient(Backward& b) const {
  const Value dy = b.output_grad();
  if (b.wants(1)) b.add(1, has_per_channel_operand(b) ? emit(SumRows{}, {dy, b.input(0)}) : dy * b.input(0));
  if (b.wants(0)) b.add(0, dy * b.input(1));
}

Types Divide::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], inputs[0]);
  return {inputs[0]};
}

void Divide::gradient(Backward& b) const {
  const Value da = b.output_grad() / b.input(1);
  if (b.wants(1)) b.add(1, da * b.output() * -1.0);
  b.add(0, da);
}

Types Affine::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  return inputs;
}

void Affine::gradient(Backward& b) const {
  b.add(0, scale == 1 ? b.output_grad() : b.output_grad() * scale);
}

Value operator+(Value a, Value b) {
  return emit_commutative(Add{}, a, b);
}

Value operator-(Value a, Value b) {
  return a + b * -1.0;
}

Value operator*(Value a, Value b) {
  if (a.type().dtype == b.type().dtype && a.type() != b.type()) {
    if (Modulate::suits(a.type(), b.type())) return emit(Modulate{}, {a, b});
    if (Modulate::suits(b.type(), a.type())) return emit(Modulate{}, {b, a});
  }
  return emit_commutative(Multiply{}, a, b);
}

Value operator/(Value a, Value b) {
  return emit(Divide{}, broadcast_together(a, b));
}

Types SumRows::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  require_type(inputs.back(), inputs[0]);
  return {inputs[0].per_channel()};
}

Types AccumulateMany::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 2 * max_pairs);
  require(inputs.size() % 2 == 0, "expected pairs of a state and what is added to it");
  DType half_type = inputs[0].dtype;
  for (size_t i = 0; i < inputs.size(); i += 2) {
    require_type(inputs[i], {inputs[0].dtype, inputs[i].shape});
    Blend{}.infer({inputs[i], inputs[i + 1]});
    if (inputs[i + 1].dtype == inputs[0].dtype) continue;
    require(half_type == inputs[0].dtype || half_type == inputs[i + 1].dtype, "two 16-bit types are mixed");
    half_type = inputs[i + 1].dtype;
  }
  return {};
}

Types Blend::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[0], {real_of(inputs[1].dtype), inputs[1].shape});
  return {};
}

Values grad(Value output, const Values& wanted, Value seed) {
  if (!seed) seed = full(*output.graph, output.type(), 1);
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
    {"negate", [](Value x) { return -x; }},
};

}  // namespace yoke
