#include "ops/upsample/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

Types Upsample::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  require(factor > 0, "the factor must be positive, not {}", factor);
  const Shape& x = inputs[0].shape;
  return {{inputs[0].dtype, {x[0], x[1] * factor, x[2] * factor, x[3]}}};
}

void Upsample::gradient(Backward& b) const {
  b.accumulate(0, UpsampleGrad{factor}, {b.output_grad()});
}

Types UpsampleGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  require_feature_map(inputs[0]);
  const Shape& dy = inputs[0].shape;
  const TensorType dx{inputs[0].dtype, {dy[0], dy[1] / factor, dy[2] / factor, dy[3]}};
  require_type(inputs[0], Upsample{factor}.infer({dx})[0]);
  if (inputs.size() == 2) require_type(inputs[1], dx);
  return {dx};
}

const RegisterExamples upsample_examples{
    {Upsample::name, [](Value x) { return emit(Upsample{2}, {x}); }},
};

}  // namespace yoke
