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
  require(stride > 0 && padding >= 0 && dilation > 0, "bad stride {}, padding {} or dilation {}", stride,
          padding, dilation);
  TensorType y = inputs[0];
  require_type(inputs[1], {y.dtype, {size, size, y.channels()}});
  for (const int axis : {1, 2}) {
    const int64_t room = y.shape[axis] + 2 * padding - int64_t{dilation} * (size - 1) - 1;
    require(room >= 0, "a {0}x{0} kernel does not fit {1}", size, inputs[0].str());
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

Types DepthwiseFilterGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const TensorType filter{inputs[1].dtype, {conv.size, conv.size, inputs[1].channels()}};
  require_type(inputs[0], conv.infer({inputs[1], filter})[0]);
  return {filter};
}

Value convolve(Value x, Value filter, const GroupedConv& conv) {
  const Conv dense{conv.stride, conv.padding};
  const int64_t outputs = filter.type().shape[0];
  const int64_t size = filter.type().shape[1];
  const int64_t inputs = filter.channels();
  if (conv.groups == 1 && (conv.dilation == 1 || size == 1)) return emit(dense, {x, filter});
  if (inputs == 1 && outputs == conv.groups) {
    return emit(Depthwise{.size = static_cast<int>(size),
                          .stride = conv.stride,
                          .padding = conv.padding,
                          .dilation = conv.dilation},
                {x, transpose(reshape(filter, {outputs, size, size}), {1, 2, 0})});
  }

  // Dense kernels need about 32 channels to be quick. So narrow groups are joined into blocks, whose filters
  // have zeros between the groups, as they have between dilated taps.
  int64_t joined = 1;
  while (joined < conv.groups && (joined * inputs < 32 || conv.groups % joined != 0)) ++joined;
  const int64_t blocks = conv.groups / joined;
  const int64_t span = (size - 1) * conv.dilation + 1;
  const int64_t width = joined * inputs;
  const int64_t filter_size = span * span * width;
  const int64_t outputs_per_group = outputs / conv.groups;
  require(static_cast<double>(span * span) * static_cast<double>(width * outputs) <= 1 << 30,
          "the dilation {} is too large", conv.dilation);
  const Window taps{
      .shape = {blocks, joined, outputs_per_group, size, size, inputs},
      .strides = {joined * outputs_per_group * filter_size, outputs_per_group * filter_size + inputs,
                  filter_size, conv.dilation * span * width, conv.dilation * width, 1}};
  const Value spread = emit(ScatterStrided{taps, {outputs, span, span, width}}, {filter});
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
};

}  // namespace yoke
