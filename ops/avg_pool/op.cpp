#include "ops/avg_pool/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

Types AvgPool::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  const Shape& x = inputs[0].shape;
  return {{inputs[0].dtype, {x[0], down.pooled_size(x[1]), across.pooled_size(x[2]), x[3]}}};
}

void AvgPool::gradient(Backward& b) const {
  b.accumulate(0, AvgPoolGrad{*this, b.input(0).type()}, {b.output_grad()});
}

Types AvgPoolGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  require_type(inputs[0], pool.infer({input})[0]);
  if (inputs.size() == 2) require_type(inputs[1], input);
  return {input};
}

const RegisterExamples avg_pool_examples{
    {AvgPool::name, [](Value x) { return avg_pool(x, {.size = 3, .stride = 2, .padding = 1}, false); }},
};

}  // namespace yoke
