#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x, filter) -> each channel convolved with a filter of its own. The filter is [size, width, channel].
struct Depthwise {
  static constexpr auto name = "depthwise";
  int size = 3, stride = 1, padding = 1, dilation = 1;
  /// For the columns, where they differ from the rows.
  int width = size, side_padding = padding;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  double flops(const Types& /*inputs*/, const Types& outputs) const { return flops_for(outputs[0]); }
  double flops_for(const TensorType& output) const {
    return 2.0 * size * width * static_cast<double>(output.elements());
  }
};

/// (dy, filter[, addend]) -> dx + addend. In a forward pass, this is a transposed convolution.
struct DepthwiseInputGrad {
  static constexpr auto name = "depthwise_input_grad";
  Depthwise conv;
  TensorType input;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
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
  int side_padding = padding;
};

/// Any convolution with an OHWI filter, by way of Conv and Depthwise.
Value convolve(Value x, Value filter, const GroupedConv& conv);
/// As nn.ConvTranspose2d, if it is dense or depthwise. The filter is [input, y, x, output of a group], and
/// `output_padding` is the number of rows and of columns that are added at the end.
Value convolve_transposed(Value x, Value filter, const GroupedConv& conv, int output_padding = 0);

}  // namespace yoke
