#include "ops/hide_unlabelled/op.h"

#include "engine/autograd.h"
#include "ops/detection/class_bits.h"
#include "ops/detection/grid.h"

namespace yoke {

Types HideUnlabelled::infer(const Types& inputs) const {
  require_inputs(inputs, 3, 4);
  const TensorType& logits = inputs[In::logits];
  require_feature_map(logits);
  require(logits.channels() >= classes, "{} has no channel for each of {} classes", logits.str(), classes);
  require_type(inputs[In::unlabelled], class_bits_type(logits, classes));
  const DType real = real_of(logits.dtype);
  const TensorType& assignment = inputs[In::assignment];
  if (inputs.size() > In::targets) {
    require_type(assignment, {DType::i32, {std::max(assignment.elements(), first_cell + logits.rows())}});
    require_type(inputs[In::targets], {real, {inputs[In::targets].rows(), target_columns}});
  } else {
    require_type(assignment, {real, logits.with_channels(1).shape});
  }
  return {logits};
}

void HideUnlabelled::gradient(Backward& b) const {
  Values operands{b.output_grad()};
  for (size_t i = In::unlabelled; i < b.input_count(); ++i) operands.push_back(b.input(i));
  b.add(In::logits, emit(HideUnlabelled{classes, first_cell, 0}, operands));
}

}  // namespace yoke
