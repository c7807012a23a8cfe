// Modules that mix convolutions with pooling: spatial pyramids (arXiv:1406.4729), and ways to shrink a
// map.

#include "graph/modules/blocks.h"
#include "ops/avg_pool/op.h"
#include "ops/concat/op.h"

namespace yoke {
namespace {

using Convolve = Value (*)(const Scope&, Value, int64_t, const ConvSettings&);

Value full_conv(const Scope& scope, Value x, int64_t channels, const ConvSettings& settings) {
  return scope.conv(x, channels, settings);
}

Value same_size_pool(const Scope& scope, Value x, int size) {
  return pool(scope, x, {size, 1, size / 2});
}

Value pyramid(const Scope& scope, Value x, const std::vector<int>& windows) {
  Values levels{x};
  for (int i = 0; i < std::ssize(windows); ++i)
    levels.push_back(same_size_pool(scope / "m" / i, x, windows[i]));
  return concat(levels);
}

/// [channels, windows]
Value spp(const Layer& layer) {
  const Value x = (layer.scope / "cv1").conv(layer.x(), hidden_width(layer.x().channels(), 0.5));
  return (layer.scope / "cv2")
      .conv(pyramid(layer.scope, x, layer.arguments.integers(1, {5, 9, 13})), layer.width());
}

/// [channels, window, pools, shortcut]
Value sppf(const Layer& layer) {
  const Arguments& a = layer.arguments;
  ConvSettings first;
  if (layer.scope.file().dialect->has_linear_sppf && a.size() > 2) first.activation = activations::identity;
  Values levels{(layer.scope / "cv1").conv(layer.x(), hidden_width(layer.x().channels(), 0.5), first)};
  const int pools = a.integer(2, 3);
  require(pools <= 16, "it has at most 16 pools");
  for (int i = 0; i < pools; ++i)
    levels.push_back(same_size_pool(layer.scope / "m", levels.back(), a.integer(1, 5)));
  // The older families' class would pass over `n` and `add`, so this one must not go by its name.
  const bool is_known = layer.scope.file().dialect->has_linear_sppf || (pools == 3 && !a.flag(3, false));
  declare(layer.scope, is_known ? "SPPF" : "an SPPF with a shortcut or without three pools", {{"n", pools}});
  return with_shortcut(layer.scope, layer.x(), (layer.scope / "cv2").conv(concat(levels), layer.width()),
                       a.flag(3, false));
}

/// [channels, unused, unused, expansion, windows]
Value pyramid_branch(const Layer& layer, Convolve conv) {
  const Scope& scope = layer.scope;
  const int64_t hidden = hidden_width(2 * layer.width(), layer.arguments.number(3, 0.5));
  Value x = conv(scope / "cv3", conv(scope / "cv1", layer.x(), hidden, {}), hidden, {3});
  x = pyramid(scope, conv(scope / "cv4", x, hidden, {}), layer.arguments.integers(4, {5, 9, 13}));
  return conv(scope / "cv6", conv(scope / "cv5", x, hidden, {}), hidden, {3});
}

template <Convolve conv>
Value sppcspc(const Layer& layer) {
  const Value deep = pyramid_branch(layer, conv);
  const Value both = concat({deep, conv(layer.scope / "cv2", layer.x(), deep.channels(), {})});
  return conv(layer.scope / "cv7", both, layer.width(), {});
}

Value sppcsp(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Value deep = pyramid_branch(layer, full_conv);
  const Value both = concat({deep, (scope / "cv2").convolution(layer.x(), deep.channels(), {})});
  return (scope / "cv7")
      .conv((scope / "bn").batch_norm(both, scope.activation(activations::mish)), layer.width());
}

/// [channels]: to a quarter of the size.
template <Convolve conv>
Value stem(const Layer& layer) {
  const Scope& scope = layer.scope;
  const int64_t hidden = hidden_width(layer.width(), 0.5);
  const Value x = conv(scope / "cv1", layer.x(), hidden, {3, 2});
  const Value strided = conv(scope / "cv3", conv(scope / "cv2", x, hidden, {}), hidden, {3, 2});
  return conv(scope / "cv4", concat({strided, pool(scope / "pool", x, {2, 2, 0})}), layer.width(), {});
}

/// [channels, factor]
Value down(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Value x = layer.x();
  const int factor = layer.arguments.integer(1, 2);
  const int64_t half = hidden_width(layer.width(), 0.5);
  const Value strided = (scope / "cv2").conv((scope / "cv1").conv(x, x.channels()), half, {3, factor});
  return concat({strided, (scope / "cv3").conv(pool(scope / "mp", x, {factor, factor, 0}), half)});
}

/// [window, stride, padding, ceil_mode, count_include_pad]
Value average_layer(const Layer& layer) {
  const Arguments& a = layer.arguments;
  const PoolAxis window{a.side(0), a.side(1, a.side(0)), a.side(2, 0, 0)};
  require(!a.flag(3, false), "yoke's pooling has no ceil_mode");
  declare_attributes(layer.scope, {{"kernel_size", window.size},
                                   {"stride", window.stride},
                                   {"padding", window.padding},
                                   {"ceil_mode", false},
                                   {"count_include_pad", a.flag(4, true)},
                                   {"divisor_override", {}}});
  return avg_pool(layer.x(), window, a.flag(4, true));
}

using enum Module::Kind;
const RegisterModules pooling_modules{
    {"DownC", down, 2, repeats_inside, &yolov7_dialect},
    {"GhostSPPCSPC", sppcspc<ghost_conv>, 5, repeats_inside, &yolov7_dialect},
    {"GhostStem", stem<ghost_conv>, 6, stacked, &yolov7_dialect},
    {"SPP", spp, 2},
    {"SPPCSP", sppcsp, 5, repeats_inside, &scaled_yolov4_dialect},
    {"SPPCSPC", sppcspc<full_conv>, 5, repeats_inside, &yolov7_dialect},
    {"SPPF", sppf, 4},
    {"Stem", stem<full_conv>, 6, stacked, &yolov7_dialect},
    {"nn.AvgPool2d", average_layer, 5},
};

}  // namespace
}  // namespace yoke
