#include "ops/dfl_loss/op.h"

#include "engine/autograd.h"
#include "ops/detection/points.h"

namespace yoke {

Types DflDetectionLoss::infer(const Types& inputs) const {
  require_inputs(inputs, input_count());
  require_point_heads(grid, inputs, first_head, int64_t{4} * reg_max);
  require_point_heads(grid, inputs, first_head + grid.level_count, grid.classes);
  require_point_labels(grid, inputs);
  if (is_rotated) require_angles(grid, {inputs.begin(), inputs.end() - (weighs_classes ? 1 : 0)});
  const DType real = inputs[In::distances].dtype;
  require_type(inputs[In::assigned_gt], {DType::i32, {grid.cells()}});
  require_type(inputs[In::weights], {real, {grid.cells()}});
  require_type(inputs[In::weight_sum], {real, {1}});
  if (weighs_classes) require_type(inputs.back(), {real, {grid.classes}});
  return {{real, {1}}, {real, {is_rotated ? 4 : 3}}};
}

void DflDetectionLoss::gradient(Backward& b) const {
  require(!b.output_grad(Out::terms), "the terms of the DFL loss have no gradient; use the total");
  Values operands;
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  operands.push_back(b.output_grad(Out::total));
  const Values gradients = b.input(In::distances).graph->add(DflDetectionLossGrad{*this}, operands);
  for (size_t i = 0; i < gradients.size(); ++i) b.add(first_head + i, gradients[i]);
}

Types DflDetectionLossGrad::infer(const Types& inputs) const {
  require(!inputs.empty(), "expected the loss's inputs and its gradient");
  require_type(inputs.back(), loss.infer({inputs.begin(), inputs.end() - 1})[0]);
  const auto heads = inputs.begin() + DflDetectionLoss::first_head;
  return {heads, heads + loss.head_count()};
}

}  // namespace yoke
