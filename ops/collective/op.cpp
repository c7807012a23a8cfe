#include "ops/collective/op.h"

namespace yoke {

Types AllReduceStart::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_type(inputs[0], {real_of(inputs[0].dtype), inputs[0].shape});
  return {};
}

Types AllReduce::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  for (const TensorType& input : inputs) require_type(input, inputs[0].per_channel());
  return inputs;
}

Types MergeMoments::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  return AllReduce{}.infer(inputs);
}

}  // namespace yoke
