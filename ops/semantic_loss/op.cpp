#include "ops/semantic_loss/op.h"

#include "engine/autograd.h"
#include "ops/arithmetic/op.h"
#include "ops/constant/op.h"
#include "ops/detection/grid.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

/// The first column is background, and each of the others has a class of its own.
Value example_semantic_loss(Value x) {
  const Value class_map = broadcast(arange_like(x, 2) - 1, x.type().with_channels(1).shape);
  return x.graph->add(SemanticLoss{static_cast<int>(x.channels()) - 1},
                      {x, class_map})[SemanticLoss::Out::loss];
}

}  // namespace

Types ClassMap::infer(const Types& inputs) const {
  require_inputs(inputs, In::areas + (layout.is_separate ? 1 : 0));
  const int64_t capacity = inputs[In::targets].rows();
  const int64_t images = inputs[In::starts].elements() - 1;
  require_type(inputs[In::targets], {real_of(inputs[In::targets].dtype), {capacity, target_columns}});
  require_type(inputs[In::starts], {DType::i32, {images + 1}});
  require_type(inputs[In::masks], layout.type(images, capacity));
  if (layout.is_separate) require_type(inputs[In::areas], {DType::i32, {capacity}});
  return {{inputs[In::targets].dtype, {images, size.height, size.width, 1}}};
}

Types SemanticLoss::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_feature_map(inputs[0]);
  const Shape& shape = inputs[0].shape;
  require(classes >= 1 && classes <= shape[3], "{} has no room for {} classes", inputs[0].str(), classes);
  const DType real = real_of(inputs[0].dtype);
  require_type(inputs[1], {real, {shape[0], shape[1], shape[2], 1}});
  return {{real, {1}}, {real, {shape[0], Slope::count, shape[3]}}};
}

void SemanticLoss::gradient(Backward& b) const {
  b.add(0, emit(SemanticLossGrad{*this},
                {b.input(0), b.input(1), b.output(Out::slopes), b.output_grad(Out::loss)}));
}

Types SemanticLossGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 4);
  const Types outputs = loss.infer({inputs[0], inputs[1]});
  require_type(inputs[2], outputs[SemanticLoss::Out::slopes]);
  require_type(inputs[3], outputs[SemanticLoss::Out::loss]);
  return {inputs[0]};
}

const RegisterExamples semantic_loss_examples{{SemanticLoss::name, example_semantic_loss}};

}  // namespace yoke
