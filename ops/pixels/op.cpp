#include "ops/pixels/op.h"

#include "engine/autograd.h"
#include "ops/concat/op.h"
#include "ops/examples.h"

namespace yoke {

Types ScalePixels::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  const bool is_deep = inputs[0].dtype == DType::i16 && !to_grey;
  require_type(inputs[0], {is_deep ? DType::i16 : DType::u8, inputs[0].shape});
  const TensorType scaled{dtype, inputs[0].shape};
  require_feature_map(scaled);
  require(!to_grey || scaled.channels() == 3, "expected RGB, got {}", inputs[0].str());
  return {to_grey ? scaled.with_channels(1) : scaled};
}

Types PadChannels::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  require(channels >= inputs[0].channels(), "cannot pad {} channels to {}", inputs[0].channels(), channels);
  return {inputs[0].with_channels(channels)};
}

void PadChannels::gradient(Backward& b) const {
  b.add(0, emit(Slice{0, b.input(0).channels()}, {b.output_grad()}));
}

Types SpaceToDepth::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  const Shape& x = inputs[0].shape;
  if (unfold) {
    require(x[3] % 4 == 0, "cannot unfold {} channels into four pixels", x[3]);
    return {{inputs[0].dtype, {x[0], x[1] * 2, x[2] * 2, x[3] / 4}}};
  }
  require(x[1] % 2 == 0 && x[2] % 2 == 0, "cannot fold a {}x{} map in half", x[1], x[2]);
  return {{inputs[0].dtype, {x[0], x[1] / 2, x[2] / 2, x[3] * 4}}};
}

void SpaceToDepth::gradient(Backward& b) const {
  b.add(0, emit(SpaceToDepth{!unfold, by_rows}, {b.output_grad()}));
}

const RegisterExamples pixels_examples{
    {PadChannels::name, [](Value x) { return emit(PadChannels{x.channels() + 8}, {x}); }},
    {SpaceToDepth::name, [](Value x) { return emit(SpaceToDepth{}, {x}); }},
};

}  // namespace yoke
