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
  require_type(inputs[In::masks],
               {DType::i32, is_separate ? Shape{capacity, height, ceil_div(width, word_bits)}
                                        : Shape{grid.images, height, width}});
  return {{real, {1}}, {real, {1}}};
}

void MaskLoss::gradient(Backward& b) const {
  Values operands;
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  operands.push_back(b.output_grad(Out::sum));
  const Values gradients = b.input(0).graph->add(MaskLossGrad{*this}, operands);
  for (size_t i = 0; i < gradients.size(); ++i) b.add(In::prototypes + i, gradients[i]);
}

Types MaskLossGrad::infer(const Types& inputs) const {
  require(!inputs.empty(), "expected the loss's inputs and its gradient");
  require_type(inputs.back(), loss.infer({inputs.begin(), inputs.end() - 1})[MaskLoss::Out::sum]);
  return {inputs.begin() + MaskLoss::In::prototypes, inputs.end() - 1};
}

}  // namespace yoke
