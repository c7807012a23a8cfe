#include "ops/modulate/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

bool Modulate::suits(const TensorType& x, const TensorType& scale) {
  const Shape& map = x.shape;
  const Shape& gate = scale.shape;
  if (map.size() != 4 || gate.size() != 4 || !is_floating(x.dtype)) return false;
  const auto fits = [&](int axis) { return gate[axis] == 1 || gate[axis] == map[axis]; };
  return (scale.dtype == x.dtype || scale.dtype == real_of(x.dtype)) && gate[0] == map[0] &&
         gate[3] == map[3] && fits(1) && fits(2) && (gate[1] == 1 || gate[2] == 1);
}

Types Modulate::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 3);
  require(suits(inputs[0], inputs[1]), "cannot scale {} by {}", inputs[0].str(), inputs[1].str());
  if (inputs.size() == 3 && inputs[2] != inputs[0]) require_type(inputs[2], inputs[1]);
  return {inputs[0]};
}

void Modulate::gradient(Backward& b) const {
  const Value dy = b.output_grad();
  const SumPixels sum{b.input(1).type()};
  if (b.input_count() == 3 && b.wants(2)) b.add(2, b.input(2).type() == dy.type() ? dy : emit(sum, {dy}));
  if (b.wants(1)) b.add(1, emit(sum, {dy, b.input(0)}));
  b.accumulate(0, Modulate{}, {dy, b.input(1)});
}

Types SumPixels::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  require_type(inputs.back(), inputs[0]);
  Modulate{}.infer({inputs[0], scale});
  return {scale};
}

const RegisterExamples modulate_examples{
    {Modulate::name,
     [](Value x) {
       const Shape& map = x.type().shape;
       const auto gate = [&](DType dtype, int64_t height, int64_t width) {
         return random_operand(x, {dtype, {map[0], height, width, map[3]}});
       };
       const DType real = real_of(x.type().dtype);
       const Value by_image = emit(Modulate{}, {x, gate(real, 1, 1), gate(real, 1, 1)});
       const Value by_row = emit(Modulate{}, {by_image, gate(x.type().dtype, map[1], 1)});
       return emit(Modulate{}, {by_row, gate(x.type().dtype, 1, map[2]), x});
     }},
};

}  // namespace yoke
