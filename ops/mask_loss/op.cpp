#include "ops/mask_loss/op.h"

#include "engine/autograd.h"
#include "ops/detection/points.h"

namespace yoke {

Types MaskLoss::infer(const Types& inputs) const {
  require_inputs(inputs, In::first_head + grid.level_count);
  const TensorType& prototypes = inputs[In::prototypes];
  require_feature_map(prototypes);
  const int64_t height = prototypes.shape[1];
  const int64_t width = prototypes.shape[2];
  require_type(prototypes,
               {inputs[In::first_head].dtype, {grid.images, height, width, prototypes.channels()}});
  require_point_heads(grid, inputs, In::first_head, prototypes.channels());
  const DType real = real_of(prototypes.dtype);
  const int64_t capacity = inputs[In::targets].rows();
  require_type(inputs[In::assigned_gt], {DType::i32, {grid.cells()}});
  require_type(inputs[In::targets], {real, {capacity, target_columns}});
  require_type(inputs[In::starts], {DType::i32, {grid.images + 1}});
  const MaskLayout layout{static_cast<int>(height), static_cast<int>(width), is_separate};
  require_type(inputs[In::masks], layout.type(grid.images, capacity));
  return {{real, {1}}, {real, {1}}};
}

void MaskLoss::gradient(Backward& b) const {
  Values operands;
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  operands.push_back(b.output_grad(Out::sum));
  const Values gradients = b.input(0).graph->add(MaskLossGrad{*this, b.wants(In::prototypes)}, operands);
  for (int level = 0; level < grid.level_count; ++level) b.add(In::first_head + level, gradients[level]);
  if (b.wants(In::prototypes)) b.add(In::prototypes, gradients.back());
}

Types MaskLossGrad::infer(const Types& inputs) const {
  require(!inputs.empty(), "expected the loss's inputs and its gradient");
  require_type(inputs.back(), loss.infer({inputs.begin(), inputs.end() - 1})[MaskLoss::Out::sum]);
  Types gradients(inputs.begin() + MaskLoss::In::first_head, inputs.end() - 1);
  if (has_prototypes) gradients.push_back(inputs[MaskLoss::In::prototypes]);
  return gradients;
}

}  // namespace yoke
