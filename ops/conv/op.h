#pragma once

#include "engine/graph.h"
#include "ops/activation/activation.h"

namespace yoke {

/// The sizes of one convolution, which its three passes share. Maps are NHWC and filters OHWI.
struct ConvShape {
  int64_t images, height, width, in_channels, out_channels, kernel_height, kernel_width, stride, padding;
  /// At the left and right. `padding` is then only that at the top and bottom.
  int64_t side_padding = padding;

  int64_t out_height() const { return (height + 2 * padding - kernel_height) / stride + 1; }
  int64_t out_width() const { return (width + 2 * side_padding - kernel_width) / stride + 1; }
  Shape input() const { return {images, height, width, in_channels}; }
  Shape filter() const { return {out_channels, kernel_height, kernel_width, in_channels}; }
  Shape output() const { return {images, out_height(), out_width(), out_channels}; }
  /// A plain matrix product over the pixels.
  bool is_pointwise() const {
    return kernel_height == 1 && kernel_width == 1 && stride == 1 && padding == 0 && side_padding == 0;
  }
  double flops() const;
  auto operator<=>(const ConvShape&) const = default;
};

/// (x, filter) -> y
struct Conv {
  static constexpr auto name = "conv";
  int stride = 1, padding = 0, side_padding = padding;

  ConvShape shape(const Types& inputs) const;
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  double flops(const Types& inputs, const Types& /*outputs*/) const { return shape(inputs).flops(); }
};

/// (filter) -> its weights, in the order in which one CPU back end multiplies them
struct PackFilter {
  static constexpr auto name = "pack_filter";

  Types infer(const Types& inputs) const;
};

/// (x, packed filter, bias[, addend]) -> activation(conv + bias + addend), applied while each result is in
/// cache. For inference on a CPU.
struct FusedConv {
  static constexpr auto name = "fused_conv";
  struct In {
    enum { x, filter, bias, addend };
  };
  Conv conv;
  Activation activation;

  ConvShape shape(const Types& inputs) const;
  Types infer(const Types& inputs) const;
  double flops(const Types& inputs, const Types& /*outputs*/) const { return shape(inputs).flops(); }
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {In::addend}}; }
};

/// (dy, filter[, addend]) -> dx + addend. In a forward pass, this is a transposed convolution.
struct ConvInputGrad {
  static constexpr auto name = "conv_input_grad";
  ConvShape shape;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  double flops(const Types& /*inputs*/, const Types& /*outputs*/) const { return shape.flops(); }
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {2}}; }
};

/// (dy, x) -> dfilter
struct ConvFilterGrad {
  static constexpr auto name = "conv_filter_grad";
  ConvShape shape;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/, const Types& /*outputs*/) const { return shape.flops(); }
};

}  // namespace yoke
