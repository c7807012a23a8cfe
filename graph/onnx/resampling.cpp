// The ONNX forms of bilinear resizing and of transposed convolutions.

#include "graph/onnx/emitters.h"
#include "ops/conv/op.h"
#include "ops/depthwise/op.h"
#include "ops/resize/op.h"

namespace yoke::onnx {
namespace {

/// Whole factors hold for any image size. Other ratios are written as sizes, which a scale would round.
Name write_bilinear(const Emission& e) {
  const Shape& from = e.node.input_types[0].shape;
  const Shape& to = e.node.output_types[0].shape;
  const Name nothing = e.out.constant(HostTensor({DType::f32, {0}}));
  Names inputs{e.x(), nothing};
  if (to[1] % from[1] == 0 && to[2] % from[2] == 0) {
    const Shape factors{1, 1, to[1] / from[1], to[2] / from[2]};
    inputs.push_back(
        e.out.constant(HostTensor({DType::f32, {4}}, std::vector<double>(factors.begin(), factors.end()))));
  } else {
    const Name kept = e.out.slice(e.out.add("Shape", {e.x()}), 0, 0, 2);
    inputs.push_back(e.options.opset >= 13 ? "" : nothing);
    inputs.push_back(e.out.concat({kept, e.out.integers({to[1], to[2]})}, 0));
  }
  return e.out.add("Resize", inputs, {{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}});
}

/// `window` is the convolution of which the node is the transpose.
Name conv_transpose(const Emission& e, const Name& filter, const Depthwise& window, int64_t groups) {
  const auto output_padding = [&](int axis, int64_t kernel, int64_t padding) {
    const int64_t span = window.dilation * (kernel - 1) + 1;
    return (e.node.output_types[0].shape[axis] + 2 * padding - span) % window.stride;
  };
  return e.out.add("ConvTranspose", {e.x(), filter},
                   {{"kernel_shape", Shape{window.size, window.width}},
                    {"strides", Shape(2, window.stride)},
                    {"pads", Shape{window.padding, window.side_padding, window.padding, window.side_padding}},
                    {"dilations", Shape(2, window.dilation)},
                    {"output_padding", Shape{output_padding(1, window.size, window.padding),
                                             output_padding(2, window.width, window.side_padding)}},
                    {"group", groups}});
}

Name write_transposed(const Emission& e) {
  const ConvShape& s = e.node.op.as<ConvInputGrad>().shape;
  const Depthwise window{.size = static_cast<int>(s.kernel_height),
                         .stride = static_cast<int>(s.stride),
                         .padding = static_cast<int>(s.padding),
                         .width = static_cast<int>(s.kernel_width),
                         .side_padding = static_cast<int>(s.side_padding)};
  return conv_transpose(e, e.x(1), window, 1);
}

Name write_transposed_depthwise(const Emission& e) {
  const Depthwise& window = e.node.op.as<DepthwiseInputGrad>().conv;
  const int64_t channels = e.node.input_types[0].channels();
  const HostTensor filter = e.state(1).permuted({2, 0, 1}).reshaped({channels, 1, window.size, window.width});
  return conv_transpose(e, e.weights(1, filter), window, channels);
}

}  // namespace

Emitters resampling_emitters() {
  return {{ConvInputGrad::name, write_transposed},
          {DepthwiseInputGrad::name, write_transposed_depthwise},
          {ResizeBilinear::name, write_bilinear}};
}

}  // namespace yoke::onnx
