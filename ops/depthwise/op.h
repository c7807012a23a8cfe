#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x, filter) -> each channel convolved with a square filter of its own. The filter is [size, size,
/// channel].
struct Depthwise {
  static constexpr auto name = "depthwise";
  int size = 3, stride = 1, padding = 1, dilation = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  double flops(const Types& /*inputs*/, const Types& outputs) const { return flops_for(outputs[0]); }
  double flops_for(const TensorType& output) const {
    return 2.0 * size * size * static_cast<double>(output.elements());
  }
};

/// (dy, filter[, addend]) -> dx + addend
struct DepthwiseInputGrad {
  static constexpr auto name = "depthwise_input_grad";
  Depthwise conv;
  TensorType input;

  Types infer(const Types& inputs) const;
  double flops(const Types& inputs, const Types& /*outputs*/) const { return conv.flops_for(inputs[0]); }
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {2}}; }
};

/// (dy, x) -> dfilter
struct DepthwiseFilterGrad {
  static constexpr auto name = "depthwise_filter_grad";
  Depthwise conv;

  Types infer(const Types& inputs) const;
  double flops(const Types& inputs, const Types& /*outputs*/) const { return conv.flops_for(inputs[0]); }
};

struct GroupedConv {
  int stride = 1, padding = 0, dilation = 1, groups = 1;
};

/// Any convolution with a square OHWI filter, by way of Conv and Depthwise.
Value convolve(Value x, Value filter, const GroupedConv& conv);

}  // namespace yoke
