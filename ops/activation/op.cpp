#include "ops/activation/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

Types Activate::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  return inputs;
}

void Activate::gradient(Backward& b) const {
  b.add(0, emit(ActivateGrad{activation}, {b.output_grad(), b.input(0)}));
}

Types BiasActivate::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], inputs[0].per_channel());
  return {inputs[0]};
}

Types ActivateGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[0], inputs[1]);
  return {inputs[0]};
}

Value activate(Value x, const Activation& activation) {
  return activation == activations::identity ? x : emit(Activate{activation}, {x});
}

const RegisterExamples activation_examples{
    {Activate::name, [](Value x) { return activate(x, activations::silu); }},
};

}  // namespace yoke
