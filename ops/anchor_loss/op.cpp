#include "ops/anchor_loss/op.h"

#include "engine/autograd.h"

namespace yoke {

Types CountMatches::infer(const Types& inputs) const {
  require_inputs(inputs, 4);
  require_type(inputs[3], grid.require_labels(inputs));
  return {{inputs[0].dtype, {grid.level_count}}};
}

Types AnchorLoss::infer(const Types& inputs) const {
  grid.require_heads(inputs, 5);
  require_type(inputs[4], CountMatches{grid}.infer({inputs.begin(), inputs.begin() + 4})[0]);
  const DType real = inputs[0].dtype;
  return {{real, {1}}, {real, {3}}, {DType::i32, {grid.cells()}}, {DType::i32, {inputs[3].rows()}}};
}

void AnchorLoss::gradient(Backward& b) const {
  require(!b.output_grad(1), "the parts of the anchor loss have no gradient; use the total");
  Values operands{b.input(0), b.input(1),  b.input(2),  b.input(3),
                  b.input(4), b.output(2), b.output(3), b.output_grad(0)};
  for (int level = 0; level < grid.level_count; ++level) operands.push_back(b.input(5 + level));
  const Values gradients = b.input(0).graph->add(AnchorLossGrad{*this}, operands);
  for (int level = 0; level < grid.level_count; ++level) b.add(5 + level, gradients[level]);
}

Types AnchorLossGrad::infer(const Types& inputs) const {
  loss.grid.require_heads(inputs, first_head);
  require_type(inputs[3], loss.grid.require_labels(inputs));
  return {inputs.begin() + first_head, inputs.end()};
}

}  // namespace yoke
