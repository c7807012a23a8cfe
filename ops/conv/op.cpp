#include "ops/conv/op.h"

#include "engine/autograd.h"
#include "engine/portable.h"
#include "ops/examples.h"

namespace yoke {

double ConvShape::flops() const {
  return 2 * static_cast<double>(images * out_height() * out_width()) *
         static_cast<double>(elements_of(filter()));
}

ConvShape Conv::shape(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& filter = inputs[1].shape;
  return {.images = x[0],
          .height = x[1],
          .width = x[2],
          .in_channels = x[3],
          .out_channels = filter[0],
          .kernel_height = filter[1],
          .kernel_width = filter[2],
          .stride = stride,
          .padding = padding,
          .side_padding = side_padding};
}

Types Conv::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_feature_map(inputs[0]);
  require_feature_map(inputs[1]);
  require(stride > 0 && padding >= 0 && side_padding >= 0, "bad stride {} or padding {}", stride, padding);
  const ConvShape s = shape(inputs);
  require_type(inputs[1], {inputs[0].dtype, s.filter()});
  require(s.height + 2 * s.padding >= s.kernel_height && s.width + 2 * s.side_padding >= s.kernel_width,
          "a {}x{} kernel does not fit a {}x{} map", s.kernel_height, s.kernel_width, s.height, s.width);
  return {{inputs[0].dtype, s.output()}};
}

void Conv::gradient(Backward& b) const {
  const ConvShape s = shape({b.input(0).type(), b.input(1).type()});
  // The filter's gradient comes first: it is the last reader of x, whose memory dx can then take.
  if (b.wants(1)) b.add(1, emit(ConvFilterGrad{s}, {b.output_grad(), b.input(0)}));
  b.accumulate(0, ConvInputGrad{s}, {b.output_grad(), b.input(1)});
}

Types PackFilter::infer(const Types& inputs) const {
  constexpr int64_t widest_vector = 16;
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  TensorType packed = inputs[0];
  packed.shape[0] = round_up(packed.shape[0], widest_vector);
  return {packed};
}

ConvShape FusedConv::shape(const Types& inputs) const {
  ConvShape s = conv.shape(inputs);
  s.out_channels = inputs[In::bias].channels();
  return s;
}

Types FusedConv::infer(const Types& inputs) const {
  require_inputs(inputs, 3, 4);
  const TensorType y =
      conv.infer({inputs[In::x], inputs[In::filter]})[0].with_channels(inputs[In::bias].channels());
  require_type(inputs[In::filter], PackFilter{}.infer({{y.dtype, shape(inputs).filter()}})[0]);
  require_type(inputs[In::bias], y.per_channel());
  if (inputs.size() == 4) require_type(inputs[In::addend], y);
  return {y};
}

Types ConvInputGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 3);
  const TensorType dx{inputs[0].dtype, shape.input()};
  require_type(inputs[0], {dx.dtype, shape.output()});
  require_type(inputs[1], {dx.dtype, shape.filter()});
  if (inputs.size() == 3) require_type(inputs[2], dx);
  return {dx};
}

void ConvInputGrad::gradient(Backward& b) const {
  const Conv conv{static_cast<int>(shape.stride), static_cast<int>(shape.padding),
                  static_cast<int>(shape.side_padding)};
  if (b.input_count() == 3) b.add(2, b.output_grad());
  if (b.wants(1)) b.add(1, emit(ConvFilterGrad{shape}, {b.input(0), b.output_grad()}));
  if (b.wants(0)) b.add(0, emit(conv, {b.output_grad(), b.input(1)}));
}

Types ConvFilterGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const DType dtype = inputs[0].dtype;
  require_type(inputs[0], {dtype, shape.output()});
  require_type(inputs[1], {dtype, shape.input()});
  return {{dtype, shape.filter()}};
}

const RegisterExamples conv_examples{
    {Conv::name,
     [](Value x) {
       return emit(Conv{1, 1}, {x, random_operand(x, {x.type().dtype, {x.channels(), 3, 3, x.channels()}})});
     }},
};

}  // namespace yoke
