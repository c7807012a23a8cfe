#include "ops/keypoint_loss/op.h"

#include "engine/autograd.h"
#include "ops/detection/points.h"

namespace yoke {

Types KeypointLoss::infer(const Types& inputs) const {
  require_inputs(inputs, In::first_head + grid.level_count);
  const Shape& shape = inputs[In::keypoints].shape;
  require(shape.size() == 3, "keypoints must be [target, keypoint, 3], not {}", inputs[In::keypoints].str());
  require_point_heads(grid, inputs, In::first_head, shape[1] * values_per_keypoint);
  const DType real = real_of(inputs[In::first_head].dtype);
  require_type(inputs[In::keypoints], {real, {shape[0], shape[1], 3}});
  require_type(inputs[In::targets], {real, {shape[0], target_columns}});
  require_type(inputs[In::assigned_gt], {DType::i32, {grid.cells()}});
  return Types(3, {real, {1}});
}

void KeypointLoss::gradient(Backward& b) const {
  require(b.output_grad(Out::location) && b.output_grad(Out::visibility),
          "both terms of the keypoint loss must be used; give one a gain of 0 instead");
  Values operands;
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  operands.push_back(b.output_grad(Out::location));
  operands.push_back(b.output_grad(Out::visibility));
  const Values gradients = b.input(In::targets).graph->add(KeypointLossGrad{*this}, operands);
  for (size_t i = 0; i < gradients.size(); ++i) b.add(In::first_head + i, gradients[i]);
}

Types KeypointLossGrad::infer(const Types& inputs) const {
  require(inputs.size() > 2, "expected the loss's inputs and the gradients of its two terms");
  const TensorType number = loss.infer({inputs.begin(), inputs.end() - 2})[0];
  require_type(inputs[inputs.size() - 2], number);
  require_type(inputs.back(), number);
  return {inputs.begin() + KeypointLoss::In::first_head, inputs.end() - 2};
}

}  // namespace yoke
