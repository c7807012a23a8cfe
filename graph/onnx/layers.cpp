#include <limits>

#include "graph/onnx/attention.h"
#include "graph/onnx/emitters.h"
#include "ops/activation/op.h"
#include "ops/anchor_decode/op.h"
#include "ops/arithmetic/op.h"
#include "ops/attention/op.h"
#include "ops/avg_pool/op.h"
#include "ops/batch_norm/op.h"
#include "ops/conv/op.h"
#include "ops/depthwise/op.h"
#include "ops/image_row/op.h"
#include "ops/max_pool/op.h"
#include "ops/pixels/op.h"
#include "ops/point_decode/op.h"
#include "ops/upsample/op.h"

namespace yoke::onnx {
namespace {

Name activation(const Emission& e) {
  return activated(e.out, e.x(), e.node.op.as<Activate>().activation);
}

Name convolution(const Emission& e) {
  const ConvShape s = e.node.op.as<Conv>().shape(e.node.input_types);
  return e.out.add("Conv", {e.x(), e.x(1)},
                   {{"kernel_shape", Shape{s.kernel_height, s.kernel_width}},
                    {"strides", Shape(2, s.stride)},
                    {"pads", Shape{s.padding, s.side_padding, s.padding, s.side_padding}}});
}

Name depthwise(const Emission& e) {
  const auto& conv = e.node.op.as<Depthwise>();
  const int64_t channels = e.node.input_types[0].channels();
  const Name filter =
      e.weights(1, e.state(1).permuted({2, 0, 1}).reshaped({channels, 1, conv.size, conv.width}));
  return e.out.add("Conv", {e.x(), filter},
                   {{"kernel_shape", Shape{conv.size, conv.width}},
                    {"strides", Shape(2, conv.stride)},
                    {"pads", Shape{conv.padding, conv.side_padding, conv.padding, conv.side_padding}},
                    {"dilations", Shape(2, conv.dilation)},
                    {"group", channels}});
}

/// Folding puts it right after its convolution.
Name bias(const Emission& e) {
  e.out.append_input(e.x(), e.x(1));
  return activated(e.out, e.x(), e.node.op.as<BiasActivate>().activation);
}

Name normalization(const Emission& e) {
  const auto& norm = e.node.op.as<BatchNorm>();
  Names inputs{e.x()};
  for (const size_t input : {3, 4, 1, 2}) inputs.push_back(e.x(input));
  return activated(e.out,
                   e.out.add("BatchNormalization", inputs, {{"epsilon", static_cast<float>(norm.epsilon)}}),
                   norm.activation);
}

Name arithmetic(const Emission& e) {
  const char* op = e.node.op.is<Add>() ? "Add" : e.node.op.is<Multiply>() ? "Mul" : "Div";
  const bool is_per_channel = e.rank(0) == 4 && e.rank(1) == 1;
  return e.out.add(op, {e.x(), is_per_channel ? e.out.reshape(e.x(1), {-1, 1, 1}) : e.x(1)});
}

Name scaled_and_shifted(const Emission& e) {
  const auto& affine = e.node.op.as<Affine>();
  return e.out.add("Add",
                   {e.out.add("Mul", {e.x(), e.out.scalar(affine.scale)}), e.out.scalar(affine.shift)});
}

Attributes pooling_windows(const PoolAxis& down, const PoolAxis& across) {
  return {{"kernel_shape", Shape{down.size, across.size}},
          {"strides", Shape{down.stride, across.stride}},
          {"pads", Shape{down.padding, across.padding, down.padding + down.trailing,
                         across.padding + across.trailing}}};
}

Name max_pooling(const Emission& e) {
  const auto& [down, across] = e.node.op.as<MaxPool>();
  return e.out.add("MaxPool", {e.x()}, pooling_windows(down, across));
}

Name average_pooling(const Emission& e) {
  const auto& pool = e.node.op.as<AvgPool>();
  Attributes attributes = pooling_windows(pool.down, pool.across);
  attributes["count_include_pad"] = int64_t{pool.counts_padding ? 1 : 0};
  return e.out.add("AveragePool", {e.x()}, attributes);
}

Name upsampling(const Emission& e) {
  const double factor = e.node.op.as<Upsample>().factor;
  const Name no_region = e.out.constant(HostTensor({DType::f32, {0}}));
  const Name scales = e.out.constant(HostTensor({DType::f32, {4}}, std::vector{1.0, 1.0, factor, factor}));
  return e.out.add(
      "Resize", {e.x(), no_region, scales},
      {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
}

Name folded_pixels(const Emission& e) {
  const auto& op = e.node.op.as<SpaceToDepth>();
  require(op.unfold == op.by_rows, "{} cannot be written as ONNX", e.node.describe());
  if (op.unfold) return e.out.add("DepthToSpace", {e.x()}, {{"blocksize", 2}});
  const Name ends = e.out.integers(Shape(2, std::numeric_limits<int32_t>::max()));
  const Name axes = e.out.integers({2, 3});
  const Name steps = e.out.integers({2, 2});
  Names corners;
  for (int64_t corner = 0; corner < 4; ++corner) {
    corners.push_back(
        e.out.add("Slice", {e.x(), e.out.integers({corner % 2, corner / 2}), ends, axes, steps}));
  }
  return e.out.concat(corners, 1);
}

/// The file's input is already scaled.
Name unchanged(const Emission& e) {
  return e.x();
}

}  // namespace

Name emit_node(const Emission& e) {
  static const Emitters emitters = [] {
    Emitters all = axis_emitters();
    all.merge(elementwise_emitters());
    all.merge(normalization_emitters());
    all.merge(resampling_emitters());
    all.merge(window_emitters());
    all.insert({
        {Activate::name, activation},        {Add::name, arithmetic},
        {Affine::name, scaled_and_shifted},  {AvgPool::name, average_pooling},
        {BatchNorm::name, normalization},    {BiasActivate::name, bias},
        {Conv::name, convolution},           {DecodeAnchors::name, decode_anchors},
        {DecodePoints::name, decode_points}, {DflDecode::name, dfl_decode},
        {Depthwise::name, depthwise},        {Divide::name, arithmetic},
        {ImageRow::name, image_row},         {SpaceToDepth::name, folded_pixels},
        {MaxPool::name, max_pooling},        {Multiply::name, arithmetic},
        {ScalePixels::name, unchanged},      {SelfAttention::name, self_attention},
        {Upsample::name, upsampling},
    });
    return all;
  }();
  const auto found = emitters.find(e.node.op.name());
  require(found != emitters.end(), "{} cannot be written as ONNX", e.node.describe());
  return found->second(e);
}

}  // namespace yoke::onnx
