// The blocks of efficient backbones: RepVGG, FasterNet, MobileNetV3, ShuffleNetV2, and SPD-Conv's
// downsampling.

#include "graph/modules/blocks.h"
#include "graph/modules/kept_channels.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/channel_groups/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"
#include "ops/pixels/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

constexpr Activation hardswish{"Hardswish"};

int read_stride(const Layer& layer, size_t index, int fallback) {
  const int stride = layer.arguments.side(index, fallback);
  require(stride <= 2, "argument {} is the stride, which must be 1 or 2, not {}", index + 1, stride);
  return stride;
}

/// [dimension]: each 2x2 square as one pixel (arXiv:2208.03641).
Value space_to_depth(const Layer& layer) {
  require(layer.arguments.integer(0, 1) == 1,
          "it gives four times its input's channels, so its argument can only be the dimension 1");
  return emit(SpaceToDepth{}, {layer.x()});
}

/// [channels, kernel, stride]: that, and then a Conv. Files give the stride of either the whole or the Conv.
Value spd_conv(const Layer& layer) {
  const Arguments& a = layer.arguments;
  require(a.size() != 2 || a.side(1, 3) != 1,
          "the 1 could be the kernel or the dimension; write [{0}, 1, 1] for a kernel of 1, or [{0}] for one "
          "of 3",
          a.word(0, ""));
  const int kernel = a.side(1, 3);
  require(kernel % 2 == 1, "the kernel must be odd, not {}", kernel);
  read_stride(layer, 2, 1);
  return (layer.scope / "conv").conv(emit(SpaceToDepth{}, {layer.x()}), layer.width(), {kernel});
}

/// [channels, kernel, stride, padding, dilation, groups]: branches that fold into one 3x3 convolution
/// (arXiv:2101.03697).
Value rep_vgg(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Arguments& a = layer.arguments;
  const Value x = layer.x();
  require(a.side(1, 3) == 3 && a.side(3, 1) == 1 && a.side(4, 1) == 1,
          "its arguments are channels, kernel, stride, padding, dilation and groups, of which the kernel "
          "must be 3, "
          "and the padding and dilation 1");
  const auto branch = [&](const char* name, int kernel) {
    const ConvSettings settings{.kernel = kernel, .stride = a.side(2, 1), .groups = a.integer(5, 1)};
    const Value filtered = (scope / name / "conv").convolution(x, layer.width(), settings);
    return (scope / name / "bn").batch_norm(filtered, activations::identity);
  };
  Value total = branch("rbr_dense", 3);
  total = total + branch("rbr_1x1", 1);
  if (a.side(2, 1) == 1 && total.channels() == x.channels())
    total = total + (scope / "rbr_identity").batch_norm(x, activations::identity);
  return activate(total, scope.activation(activations::relu));
}

/// A 3x3 convolution of the first channels, beside the others as they are (arXiv:2303.03667).
Value partial_convolution(const Scope& scope, Value x, int divisor) {
  const int64_t part = x.channels() / divisor;
  require(part > 0, "{} channels are too few to convolve one in {}", x.channels(), divisor);
  const Value convolved = (scope / "partial_conv3").convolution(slice(x, 3, 0, part), part, {3});
  return concat({convolved, slice(x, 3, part, x.channels() - part)});
}

/// [[channels,] divisor]
Value partial_conv_layer(const Layer& layer) {
  const KeptChannels row(layer, "PConv");
  row.allow_at_most(1);
  const int divisor = row.small_number(0, 4, "divisor");
  require(divisor % 2 == 0,
          "{} looks like a kernel, but the argument after the channels is their divisor, such as 4", divisor);
  row.note(fmt::format("a convolution of one in {}", divisor));
  return partial_convolution(layer.scope, layer.x(), divisor);
}

/// [channels]: a partial convolution and an MLP, with a shortcut around both.
Value fasternet_block(const Layer& layer) {
  const Scope& scope = layer.scope;
  Value x = layer.x();
  if (layer.arguments.has(0) && layer.width() != x.channels())
    x = (scope / "adjust_channel").conv(x, layer.width());
  const Value wide =
      (scope / "mlp" / 0).conv(partial_convolution(scope / "spatial_mixing", x, 4), 2 * x.channels());
  return x + (scope / "mlp" / 1).convolution(wide, x.channels(), {});
}

/// Squeeze and excitation to a quarter of the channels, with a hard sigmoid.
Value hard_excitation(const Scope& scope, Value x) {
  // The nearest multiple of 8, unless that loses over a tenth.
  const int64_t quarter = x.channels() / 4;
  int64_t hidden = std::max<int64_t>(8, (quarter + 4) / 8 * 8);
  if (10 * hidden < 9 * quarter) hidden += 8;
  const Value squeezed = activate((scope / "fc1").linear(mean(x, {2, 1}), hidden), activations::relu);
  return x * (activate((scope / "fc2").linear(squeezed, x.channels()) + 3, {"ReLU6"}) * (1.0 / 6));
}

/// [channels, expanded channels, kernel, stride, SE, hardswish], or in the order of the paper's tables,
/// [channels, kernel, expanded channels, SE, hardswish, stride]: the inverted residual of arXiv:1905.02244.
Value mobilenet_v3_block(const Layer& layer) {
  constexpr int largest_kernel = 7;
  const Scope& scope = layer.scope;
  const Arguments& a = layer.arguments;
  require(a.size() == 6 && (a.integer(1) <= largest_kernel) != (a.integer(2) <= largest_kernel),
          "its arguments must be [channels, expanded channels, kernel, stride, SE, hardswish], such as [40, "
          "96, 5, 2, "
          "1, 1]");
  const bool has_kernel_first = a.integer(1) <= largest_kernel;
  const int64_t expanded = a.integer(has_kernel_first ? 2 : 1);
  const int kernel = a.integer(has_kernel_first ? 1 : 2);
  require(kernel % 2 == 1, "the kernel must be odd, not {}", kernel);
  const int stride = read_stride(layer, has_kernel_first ? 5 : 3, 1);
  const size_t flags = has_kernel_first ? 3 : 4;
  const Activation activation = a.flag(flags + 1, false) ? hardswish : activations::relu;

  const Value x = layer.x();
  Value y = expanded == x.channels() ? x : (scope / "expand").conv(x, expanded, {.activation = activation});
  y = depthwise_conv(scope / "depthwise", y, expanded,
                     {.kernel = kernel, .stride = stride, .activation = activation});
  if (a.flag(flags, false)) y = hard_excitation(scope / "se", y);
  y = (scope / "project").conv(y, layer.width(), {.activation = activations::identity});
  return with_shortcut(scope, x, y, stride == 1);
}

/// [channels, stride]
Value mobilenet_v3_stem(const Layer& layer) {
  return layer.scope.conv(layer.x(), layer.width(),
                          {.kernel = 3, .stride = read_stride(layer, 1, 2), .activation = hardswish});
}

/// [channels, kernel, stride, groups]
Value hardswish_conv(const Layer& layer) {
  const Arguments& a = layer.arguments;
  return layer.scope.conv(
      layer.x(), layer.width(),
      {.kernel = a.side(1), .stride = a.side(2, 1), .activation = hardswish, .groups = a.integer(3, 1)});
}

/// A convolution at that position of an nn.Sequential, and a batch norm at the next.
Value sequential_conv(const Scope& scope, int position, Value x, int64_t channels,
                      const ConvSettings& settings) {
  return (scope / (position + 1))
      .batch_norm((scope / position).convolution(x, channels, settings),
                  settings.activation.value_or(activations::identity));
}

/// [channels, stride]: the two units of arXiv:1807.11164.
Value shufflenet_v2_block(const Layer& layer) {
  const Value x = layer.x();
  const int stride = read_stride(layer, 1, 1);
  const int64_t half = layer.width() / 2;
  require(layer.width() % 2 == 0, "its {} channels cannot be halved", layer.width());
  require(stride == 2 || x.channels() == layer.width(),
          "at a stride of 1, it must keep its input's {} channels", x.channels());
  const auto pointwise = [&](const char* branch, int position, Value from) {
    return sequential_conv(layer.scope / branch, position, from, half, {.activation = activations::relu});
  };
  const auto spatial = [&](const char* branch, int position, Value from) {
    return sequential_conv(layer.scope / branch, position, from, from.channels(),
                           {.kernel = 3, .stride = stride, .groups = static_cast<int>(from.channels())});
  };
  const Value left = stride == 1 ? slice(x, 3, 0, half) : pointwise("branch1", 2, spatial("branch1", 0, x));
  const Value right = pointwise("branch2", 0, stride == 1 ? slice(x, 3, half, half) : x);
  return channel_shuffle(concat({left, pointwise("branch2", 5, spatial("branch2", 3, right))}), 2);
}

/// [channels]
Value shufflenet_stem(const Layer& layer) {
  const ConvSettings settings{.kernel = 3, .stride = 2, .activation = activations::relu};
  return pool(layer.scope / "maxpool",
              sequential_conv(layer.scope / "conv", 0, layer.x(), layer.width(), settings), {3, 2, 1});
}

const RegisterModules efficient_modules{
    {"CBH", hardswish_conv, 4},
    {"CBRM", shufflenet_stem, 1},
    {"Conv_maxpool", shufflenet_stem, 1},
    {"FasterNetBlock", fasternet_block, 1},
    {"Faster_Block", fasternet_block, 1},
    {"MobileNetV3", mobilenet_v3_block, 6},
    {"MobileNetV3_InvertedResidual", mobilenet_v3_block, 6},
    {"MobileNet_Block", mobilenet_v3_block, 6},
    {"PConv", partial_conv_layer, 3},
    {"Partial_conv3", partial_conv_layer, 3},
    {"RepVGGBlock", rep_vgg, 6},
    {"SPD", space_to_depth, 1},
    {"SPDConv", spd_conv, 3},
    {"ShuffleNetV2", shufflenet_v2_block, 2},
    {"ShuffleNetV2_InvertedResidual", shufflenet_v2_block, 2},
    {"Shuffle_Block", shufflenet_v2_block, 2},
    {"conv_bn_hswish", mobilenet_v3_stem, 2},
    {"conv_bn_relu_maxpool", shufflenet_stem, 1},
    {"mobilev3_bneck", mobilenet_v3_block, 6},
    {"space_to_depth", space_to_depth, 1},
};

}  // namespace
}  // namespace yoke
