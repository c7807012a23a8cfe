// Modules that are one convolution, or that only pool, resize or join.

#include <numeric>

#include "graph/modules/blocks.h"
#include "graph/modules/conv_arguments.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"
#include "ops/pixels/op.h"
#include "ops/resize/op.h"
#include "ops/upsample/op.h"

namespace yoke {

Value ghost_conv(const Scope& scope, Value x, int64_t channels, const ConvSettings& settings) {
  declare(scope, "GhostConv");
  const Value half = (scope / "cv1").conv(x, hidden_width(channels, 0.5), settings);
  return concat({half, depthwise_conv(scope / "cv2", half, half.channels(),
                                      {.kernel = 5, .activation = settings.activation})});
}

Value depthwise_conv(const Scope& scope, Value x, int64_t channels, ConvSettings settings) {
  settings.groups = static_cast<int>(std::gcd(x.channels(), channels));
  return scope.conv(x, channels, settings);
}

Value pool(const Scope& scope, Value x, const PoolAxis& window) {
  declare(scope, "nn.MaxPool2d",
          {{"kernel_size", window.size},
           {"stride", window.stride},
           {"padding", window.padding},
           {"dilation", 1},
           {"return_indices", false},
           {"ceil_mode", false}});
  return max_pool(x, window);
}

namespace {

/// [channels, kernel, stride, padding, groups, ...]
ConvSettings conv_settings(const Arguments& arguments, int default_kernel) {
  ConvSettings settings = read_window(arguments, default_kernel, 1);
  settings.groups = arguments.integer(4, 1);
  return settings;
}

/// [dilation,] activation
void read_last_arguments(const Layer& layer, size_t index, ConvSettings& settings) {
  const ModelFile& file = layer.scope.file();
  // YOLOv7's files that use none of its own modules are read as YOLOv5's, yet may name an activation here.
  const std::string word = layer.arguments.word(index, "1");
  if (file.dialect->conv_takes_dilation && std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
    settings.dilation = layer.arguments.side(index++, 1);
  }
  settings.activation = layer.arguments.activation(index, file.activation);
}

Value conv(const Layer& layer) {
  ConvSettings settings = conv_settings(layer.arguments, 1);
  read_last_arguments(layer, 5, settings);
  return layer.scope.conv(layer.x(), layer.width(), settings);
}

/// [channels, kernel, stride, ...]
Value depthwise(const Layer& layer) {
  ConvSettings settings = read_kernel(layer.arguments, 1, 1);
  read_last_arguments(layer, 3, settings);
  return depthwise_conv(layer.scope, layer.x(), layer.width(), settings);
}

/// [channels, kernel, stride, groups, activation]
Value ghost_layer(const Layer& layer) {
  const Arguments& a = layer.arguments;
  return ghost_conv(
      layer.scope, layer.x(), layer.width(),
      {a.side(1, 1), a.side(2, 1), {}, a.activation(4, layer.scope.file().activation), a.integer(3, 1)});
}

/// [channels, kernel, stride, padding, groups, activation]
Value focus(const Layer& layer) {
  ConvSettings settings = conv_settings(layer.arguments, 1);
  settings.activation = layer.arguments.activation(5, layer.scope.file().activation);
  return (layer.scope / "conv").conv(emit(SpaceToDepth{}, {layer.x()}), layer.width(), settings);
}

Value rep_conv(const Layer& layer) {
  const ConvSettings dense = conv_settings(layer.arguments, 3);
  require(dense.kernel == 3 && dense.padding.value_or(1) == 1 && !dense.kernel_width && !dense.side_padding,
          "the kernel must be 3 and the padding 1");
  const Value x = layer.x();
  const auto branch = [&](const Scope& scope, const ConvSettings& settings) {
    return (scope / 1).batch_norm((scope / 0).convolution(x, layer.width(), settings), activations::identity);
  };
  Value sum = branch(layer.scope / "rbr_dense", dense);
  sum = sum + branch(layer.scope / "rbr_1x1", {.stride = dense.stride, .groups = dense.groups});
  if (sum.type() == x.type()) {
    sum = sum + (layer.scope / "rbr_identity").batch_norm(x, activations::identity);
  } else {
    declare_attributes(layer.scope, {{"rbr_identity", {}}});
  }
  declare_attributes(layer.scope, {{"deploy", false},
                                   {"groups", dense.groups},
                                   {"in_channels", x.channels()},
                                   {"out_channels", sum.channels()}});
  return activate(sum, layer.scope.activation(layer.arguments.activation(5, activations::silu)));
}

/// [channels, kernel, stride, padding, dilation, groups, bias]
Value plain_conv(const Layer& layer) {
  const Arguments& a = layer.arguments;
  ConvSettings settings = read_window(a, {}, 1);
  settings.padding = settings.padding.value_or(0);
  settings.dilation = a.side(4, 1);
  settings.groups = a.integer(5, 1);
  return a.flag(6, true) ? layer.scope.biased_convolution(layer.x(), layer.width(), settings)
                         : layer.scope.convolution(layer.x(), layer.width(), settings);
}

Value plain_norm(const Layer& layer) {
  return layer.scope.batch_norm(layer.x(), activations::identity);
}

/// [window]
Value shrinking_pool(const Layer& layer) {
  const int window = layer.arguments.integer(0, 2);
  return pool(layer.scope / "m", layer.x(), {window, window, 0});
}

/// [window, stride]
Value padded_pool(const Layer& layer) {
  const int window = layer.arguments.integer(0, 3);
  return pool(layer.scope / "m", layer.x(), {window, layer.arguments.integer(1, 1), window / 2});
}

/// [window, stride, padding]
Value plain_pool(const Layer& layer) {
  const int window = layer.arguments.side(0);
  return pool(layer.scope, layer.x(),
              {window, layer.arguments.side(1, window), layer.arguments.side(2, 0, 0)});
}

/// [[left, right, top, bottom]], or [all]
Value zero_pad(const Layer& layer) {
  const std::vector<int> sides = layer.arguments.word(0, "").starts_with('[')
                                     ? layer.arguments.integers(0, {}, 0)
                                     : std::vector(4, layer.arguments.integer(0, {}, 0));
  require(sides.size() == 4, "the padding must be [left, right, top, bottom]");
  declare_attributes(layer.scope, {{"padding", Shape(sides.begin(), sides.end())}, {"value", 0.0}});
  return emit(Pad{{0, sides[2], sides[0], 0}, {0, sides[3], sides[1], 0}}, {layer.x()});
}

/// [None, factor, mode, align_corners]
Value upsample(const Layer& layer) {
  const std::string mode = layer.arguments.word(2, "nearest");
  require(!layer.arguments.has(0) && (mode == "nearest" || mode == "bilinear"),
          "the arguments must be [None, factor, nearest] or [None, factor, bilinear]");
  require(!layer.arguments.flag(3, false), "yoke has no upsampling with align_corners");
  const int factor = layer.arguments.integer(1);
  declare_attributes(layer.scope, {{"size", {}},
                                   {"scale_factor", static_cast<double>(factor)},
                                   {"mode", mode},
                                   {"align_corners", {}},
                                   {"recompute_scale_factor", {}}});
  if (mode == "nearest") return emit(Upsample{factor}, {layer.x()});
  const Shape large = Upsample{factor}.infer({layer.x().type()})[0].shape;
  constexpr int64_t longest_side = 1 << 15;
  require(std::max(large[1], large[2]) < longest_side, "its output of {} is absurdly large",
          to_string(large));
  return emit(ResizeBilinear{static_cast<int>(large[1]), static_cast<int>(large[2])}, {layer.x()});
}

/// [dimension]
Value join(const Layer& layer) {
  require(layer.arguments.integer(0, 1) == 1, "only channels, dimension 1, can be joined");
  const Shape& first = layer.inputs[0].type().shape;
  for (const Value& input : layer.inputs) {
    const Shape& other = input.type().shape;
    require(other[1] == first[1] && other[2] == first[2],
            "its inputs differ in size: a {}-pixel image gives maps of {}x{} and {}x{}; check 'from'",
            layer.scope.forward().image_height, first[1], first[2], other[1], other[2]);
  }
  declare_attributes(layer.scope, {{"d", 1}});
  return concat(layer.inputs);
}

Value shortcut(const Layer& layer) {
  require(layer.inputs.size() == 2, "it adds two layers, but 'from' names {}", layer.inputs.size());
  return emit(Add{}, layer.inputs);
}

Value reorg(const Layer& layer) {
  return emit(SpaceToDepth{}, {layer.x()});
}

Value identity(const Layer& layer) {
  return layer.x();
}

using enum Module::Kind;
const RegisterModules layer_modules{
    {"Concat", join, 1},
    {"Conv", conv, 7},
    {"DWConv", depthwise, 5},
    {"Focus", focus, 6},
    {"GhostConv", ghost_layer, 5},
    {"MP", shrinking_pool, 1, stacked, &yolov7_dialect},
    {"ReOrg", reorg, 0, stacked, &yolov7_dialect},
    {"RepConv", rep_conv, 6, stacked, &yolov7_dialect},
    {"SP", padded_pool, 2, stacked, &yolov7_dialect},
    {"Shortcut", shortcut, 1, stacked, &yolov7_dialect},
    {"nn.BatchNorm2d", plain_norm, 1},
    {"nn.Conv2d", plain_conv, 7},
    {"nn.Identity", identity, 1},
    {"nn.MaxPool2d", plain_pool, 3},
    {"nn.Upsample", upsample, 4},
    {"nn.ZeroPad2d", zero_pad, 1},
};

}  // namespace
}  // namespace yoke
