#include "ops/anchor_loss/op.h"

#include "engine/autograd.h"
#include "ops/detection/class_bits.h"

namespace yoke {

Types CountMatches::infer(const Types& inputs) const {
  require_inputs(inputs, 4);
  require_type(inputs[AnchorLossInputs::matches], grid.require_labels(inputs));
  return {{inputs[0].dtype, {grid.level_count}}};
}

Types AnchorLoss::infer(const Types& inputs) const {
  const size_t first_head = first_map + unlabelled_inputs();
  grid.require_heads(inputs, first_head);
  for (int level = 0; level < unlabelled_inputs(); ++level)
    require_type(inputs[first_map + level], class_bits_type(inputs[first_head + level], grid.classes));
  require_type(inputs[In::match_counts],
               CountMatches{grid}.infer({inputs.begin(), inputs.begin() + In::match_counts})[0]);
  const DType real = inputs[In::anchors].dtype;
  return {{real, {1}}, {real, {3}}, {DType::i32, {grid.cells()}}, {DType::i32, {inputs[In::matches].rows()}}};
}

void AnchorLoss::gradient(Backward& b) const {
  require(!b.output_grad(Out::terms), "the terms of the anchor loss have no gradient; use the total");
  Values operands{b.input(In::anchors),      b.input(In::targets),      b.input(In::starts),
                  b.input(In::matches),      b.input(In::match_counts), b.output(Out::first_match),
                  b.output(Out::next_match), b.output_grad(Out::total)};
  for (size_t i = first_map; i < b.input_count(); ++i) operands.push_back(b.input(i));
  const size_t first_head = first_map + unlabelled_inputs();
  const Values gradients = b.input(In::anchors).graph->add(AnchorLossGrad{*this}, operands);
  for (int level = 0; level < grid.level_count; ++level) b.add(first_head + level, gradients[level]);
}

Types AnchorLossGrad::infer(const Types& inputs) const {
  const size_t first_head = first_map + loss.unlabelled_inputs();
  loss.grid.require_heads(inputs, first_head);
  require_type(inputs[AnchorLossInputs::matches], loss.grid.require_labels(inputs));
  return {inputs.end() - loss.grid.level_count, inputs.end()};
}

}  // namespace yoke
