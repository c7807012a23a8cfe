#include "ops/box_overlap/op.h"

#include "engine/autograd.h"

namespace yoke {

Types BoxOverlap::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const TensorType expected{real_of(inputs[0].dtype), inputs[0].with_channels(4).shape};
  for (const TensorType& boxes : inputs) require_type(boxes, expected);
  return {inputs[0].with_channels(1)};
}

void BoxOverlap::gradient(Backward& b) const {
  b.add(0, emit(BoxOverlapGrad{*this}, {b.input(0), b.input(1), b.output_grad()}));
}

Types BoxOverlapGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 3);
  require_type(inputs[2], overlap.infer({inputs[0], inputs[1]})[0]);
  return {inputs[0]};
}

}  // namespace yoke
