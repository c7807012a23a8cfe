#include "ops/dropout/op.h"

#include "engine/autograd.h"
#include "ops/constant/op.h"
#include "ops/examples.h"

namespace yoke {

Types Dropout::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require(probability >= 0 && probability < 1, "dropout must be at least 0 and below 1, not {}", probability);
  require_type(inputs[1], {real_of(inputs[0].dtype), {inputs[0].shape.at(0)}});
  return {inputs[0]};
}

void Dropout::gradient(Backward& b) const {
  b.add(0, emit(*this, {b.output_grad(), b.input(1)}));
}

const RegisterExamples dropout_examples{
    {Dropout::name,
     [](Value x) {
       return emit(Dropout{0.3}, {x, arange(*x.graph, x.type().shape[0], x.type().dtype)});
     }},
};

}  // namespace yoke
