#include "ops/depthwise/op.h"

#include "engine/autograd.h"
#include "ops/concat/op.h"
#include "ops/conv/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {

Types Depthwise::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_feature_map(inputs[0]);
  require(stride > 0 && padding >= 0 && side_padding >= 0 && dilation > 0,
          "bad stride {}, padding {} or dilation {}", stride, padding, dilation);
  TensorType y = inputs[0];
  require_type(inputs[1], {y.dtype, {size, width, y.channels()}});
  for (const int axis : {1, 2}) {
    const int64_t span = int64_t{dilation} * ((axis == 1 ? size : width) - 1) + 1;
    const int64_t room = y.shape[axis] + int64_t{2} * (axis == 1 ? padding : side_padding) - span;
    require(room >= 0, "a {}x{} kernel does not fit {}", size, width, inputs[0].str());
    y.shape[axis] = room / stride + 1;
  }
  return {y};
}

void Depthwise::gradient(Backward& b) const {
  if (b.wants(1)) b.add(1, emit(DepthwiseFilterGrad{*this}, {b.output_grad(), b.input(0)}));
  b.accumulate(0, DepthwiseInputGrad{*this, b.input(0).type()}, {b.output_grad(), b.input(1)});
}

Types DepthwiseInputGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 3);
  require_type(inputs[0], conv.infer({input, inputs[1]})[0]);
  if (inputs.size() == 3) require_type(inputs[2], input);
  return {input};
}

void DepthwiseInputGrad::gradient(Backward& b) const {
  if (b.input_count() == 3) b.add(2, b.output_grad());
  if (b.wants(1)) b.add(1, emit(DepthwiseFilterGrad{conv}, {b.input(0), b.output_grad()}));
  if (b.wants(0)) b.add(0, emit(conv, {b.output_grad(), b.input(1)}));
}

Types DepthwiseFilterGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const TensorType filter{inputs[1].dtype, {conv.size, conv.width, inputs[1].channels()}};
  require_type(inputs[0], conv.infer({inputs[1], filter})[0]);
  return {filter};
}

namespace {

Depthwise depthwise_of(Value filter, const GroupedConv& conv) {
  const Shape& sides = filter.type().shape;
  return {.size = static_cast<int>(sides[1]),
          .stride = conv.stride,
          .padding = conv.padding,
          .dilation = conv.dilation,
          .width = static_cast<int>(sides[2]),
          .side_padding = conv.side_padding};
}

Value with_channels_last(Value filter) {
  const Shape& sides = filter.type().shape;
  return transpose(reshape(filter, {sides[0], sides[1], sides[2]}), {1, 2, 0});
}

}  // namespace

Value convolve_transposed(Value x, Value filter, const GroupedConv& conv, int output_padding) {
  require_feature_map(x.type());
  const Shape& map = x.type().shape;
  const Shape& sides = filter.type().shape;
  require(output_padding >= 0 && output_padding < conv.stride,
          "the output padding {} must be below the stride {}", output_padding, conv.stride);
  const auto enlarged = [&](int axis, int64_t padding) {
    const int64_t span = conv.dilation * (sides[axis] - 1) + 1;
    require(padding < span, "the padding {} must be below the kernel's {}", padding, span);
    const int64_t size = (map[axis] - 1) * conv.stride + span - 2 * padding + output_padding;
    require(size > 0, "the padding {} leaves nothing of {}", padding, x.type().str());
    return size;
  };
  const int64_t height = enlarged(1, conv.padding);
  const int64_t width = enlarged(2, conv.side_padding);
  if (conv.groups == 1 && conv.dilation == 1) {
    const Conv forward{conv.stride, conv.padding, conv.side_padding};
    const TensorType y{x.type().dtype, {map[0], height, width, sides[3]}};
    return emit(ConvInputGrad{forward.shape({y, filter.type()})}, {x, filter});
  }
  require(conv.groups == map[3] && sides[3] == 1,
          "a transposed convolution must be depthwise, or else have one group and no dilation");
  return emit(
      DepthwiseInputGrad{depthwise_of(filter, conv), {x.type().dtype, {map[0], height, width, map[3]}}},
      {x, with_channels_last(filter)});
}

Value convolve(Value x, Value filter, const GroupedConv& conv) {
  const Conv dense{conv.stride, conv.padding, conv.side_padding};
  const int64_t outputs = filter.type().shape[0];
  const int64_t rows = filter.type().shape[1];
  const int64_t columns = filter.type().shape[2];
  const int64_t inputs = filter.channels();
  if (conv.groups == 1 && (conv.dilation == 1 || rows * columns == 1)) return emit(dense, {x, filter});
  if (inputs == 1 && outputs == conv.groups) {
    return emit(depthwise_of(filter, conv), {x, with_channels_last(filter)});
  }

  // Dense kernels need about 32 channels to be quick. So narrow groups are joined into blocks, whose filters
  // have zeros between the groups, as they have between dilated taps.
  int64_t joined = 1;
  while (joined < conv.groups && (joined * inputs < 32 || conv.groups % joined != 0)) ++joined;
  const int64_t blocks = conv.groups / joined;
  const int64_t down = (rows - 1) * conv.dilation + 1;
  const int64_t across = (columns - 1) * conv.dilation + 1;
  const int64_t width = joined * inputs;
  const int64_t filter_size = down * across * width;
  const int64_t outputs_per_group = outputs / conv.groups;
  require(static_cast<double>(down) * static_cast<double>(across) * static_cast<double>(width * outputs) <=
              1 << 30,
          "the dilation {} is too large", conv.dilation);
  const Window taps{
      .shape = {blocks, joined, outputs_per_group, rows, columns, inputs},
      .strides = {joined * outputs_per_group * filter_size, outputs_per_group * filter_size + inputs,
                  filter_size, conv.dilation * across * width, conv.dilation * width, 1}};
  const Value spread = emit(ScatterStrided{taps, {outputs, down, across, width}}, {filter});
  Values results;
  for (int64_t block = 0; block < blocks; ++block) {
    results.push_back(
        emit(dense, {slice(x, 3, block * width, width),
                     slice(spread, 0, block * joined * outputs_per_group, joined * outputs_per_group)}));
  }
  return blocks == 1 ? results[0] : concat(results);
}

const RegisterExamples depthwise_examples{
    {Depthwise::name,
     [](Value x) {
       return convolve(x, random_operand(x, {x.type().dtype, {x.channels(), 3, 3, 1}}),
                       {.padding = 1, .groups = static_cast<int>(x.channels())});
     }},
    {"conv_transposed",
     [](Value x) {
       const Value dense = random_operand(x, {x.type().dtype, {x.channels(), 3, 4, 16}});
       const Value y = convolve_transposed(x, dense, {.stride = 2, .padding = 0, .side_padding = 1}, 1);
       return convolve_transposed(y, random_operand(x, {x.type().dtype, {16, 3, 3, 1}}),
                                  {.stride = 2, .padding = 1, .groups = 16});
     }},
};

}  // namespace yoke
