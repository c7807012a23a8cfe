// Residual blocks, and the cross-stage partial (CSP) modules that run a chain of them on part of their
// channels (arXiv:1911.11929). Unless noted, arguments are [channels, shortcut, groups, expansion].

#include "graph/modules/blocks.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"

namespace yoke {

int64_t hidden_width(int64_t channels, double expansion) {
  require(expansion > 0 && expansion <= 64, "the expansion must be above 0 and at most 64, not {}",
          expansion);
  return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(channels) * expansion));
}

Value with_shortcut(const Scope& scope, Value x, Value y, bool shortcut) {
  const bool adds = shortcut && x.channels() == y.channels();
  declare_attributes(scope, {{"add", adds}});
  return adds ? x + y : y;
}

Value bottleneck(const Scope& scope, Value x, const Inner& inner) {
  declare(scope, "Bottleneck");
  const Value hidden =
      (scope / "cv1").conv(x, hidden_width(inner.channels, inner.expansion), {inner.first_kernel});
  return with_shortcut(scope, x,
                       (scope / "cv2").conv(hidden, inner.channels, {.kernel = 3, .groups = inner.groups}),
                       inner.shortcut);
}

Value ghost_bottleneck(const Scope& scope, Value x, int64_t channels, int kernel, int stride) {
  declare(scope, scope.file().dialect == &yolov7_dialect ? "Ghost" : "GhostBottleneck");
  const ConvSettings linear{.activation = activations::identity};
  const ConvSettings shrinking{.kernel = kernel, .stride = stride, .activation = activations::identity};
  Value y = ghost_conv(scope / "conv" / 0, x, hidden_width(channels, 0.5));
  if (stride == 2) y = depthwise_conv(scope / "conv" / 1, y, y.channels(), shrinking);
  y = ghost_conv(scope / "conv" / 2, y, channels, linear);
  if (stride == 2) {
    x = (scope / "shortcut" / 1)
            .conv(depthwise_conv(scope / "shortcut" / 0, x, x.channels(), shrinking), channels, linear);
  } else {
    declare(scope / "conv" / 1, "nn.Identity");
    declare(scope / "shortcut", "nn.Identity");
  }
  return emit(Add{}, {y, x});
}

namespace {

Value resnet_block(const Scope& scope, Value x, const Inner& inner) {
  declare(scope, "Res");
  const int64_t hidden = hidden_width(inner.channels, inner.expansion);
  const Value y =
      (scope / "cv2").conv((scope / "cv1").conv(x, hidden), hidden, {.kernel = 3, .groups = inner.groups});
  return with_shortcut(scope, x, (scope / "cv3").conv(y, inner.channels), inner.shortcut);
}

Value ghost_block(const Scope& scope, Value x, const Inner& inner) {
  return ghost_bottleneck(scope, x, inner.channels);
}

/// A kind of residual block, with its defaults.
struct Block {
  Value (*build)(const Scope&, Value, const Inner&);
  /// The expansion that it has inside a CSP module.
  double expansion = 1;
  int groups = 1;
};
constexpr Block plain{bottleneck};
constexpr Block resnet{resnet_block, 0.5};
constexpr Block resnext{resnet_block, 1, 32};
constexpr Block ghost{ghost_block};

template <const Block& B>
Value alone(const Layer& layer) {
  const Arguments& a = layer.arguments;
  return B.build(layer.scope, layer.x(),
                 {layer.width(), a.number(3, 0.5), a.flag(1, true), a.integer(2, B.groups),
                  layer.scope.file().dialect->bottleneck_kernel});
}

/// [channels, kernel, stride]
Value ghost_alone(const Layer& layer) {
  return ghost_bottleneck(layer.scope, layer.x(), layer.width(), layer.arguments.side(1, 3),
                          layer.arguments.side(2, 1));
}

Value block_chain(const Layer& layer, const Block& block, Value x, bool shortcut = true,
                  int first_kernel = 1) {
  const Inner inner{x.channels(), block.expansion, layer.arguments.flag(1, shortcut),
                    layer.arguments.integer(2, block.groups), first_kernel};
  for (int i = 0; i < layer.repeats; ++i) x = block.build(layer.scope / "m" / i, x, inner);
  return x;
}

/// The 1x1 convolution that starts either branch of a CSP module, at the hidden width.
Value branch_input(const Layer& layer, const char* name) {
  return (layer.scope / name).conv(layer.x(), hidden_width(layer.width(), layer.arguments.number(3, 0.5)));
}

Value rejoin(const Layer& layer, Value deep, const char* name) {
  return (layer.scope / name).conv(concat({deep, branch_input(layer, "cv2")}), layer.width());
}

template <const Block& B>
Value csp_a(const Layer& layer) {
  return rejoin(layer, block_chain(layer, B, branch_input(layer, "cv1")), "cv3");
}

/// CSP type B: at full width, with both branches after the first convolution.
template <const Block& B>
Value csp_b(const Layer& layer) {
  const Value first = (layer.scope / "cv1").conv(layer.x(), layer.width());
  const Value deep = block_chain(layer, B, first, &B != &plain);
  return (layer.scope / "cv3")
      .conv(concat({deep, (layer.scope / "cv2").conv(first, layer.width())}), layer.width());
}

/// CSP type C: with a transition convolution after the chain.
template <const Block& B>
Value csp_c(const Layer& layer) {
  const Value deep = block_chain(layer, B, branch_input(layer, "cv1"));
  return rejoin(layer, (layer.scope / "cv3").conv(deep, deep.channels()), "cv4");
}

Value csp_transformer(const Layer& layer) {
  return rejoin(layer, transformer(layer.scope / "m", branch_input(layer, "cv1"), 4, layer.repeats), "cv3");
}

/// BottleneckCSP, the original form, whose two branches go through one batch norm.
Value csp_original(const Layer& layer) {
  const Scope& scope = layer.scope;
  const ModelFile& file = scope.file();
  Value deep = block_chain(layer, plain, branch_input(layer, "cv1"), true,
                           file.csp_kernel > 0 ? file.csp_kernel : file.dialect->bottleneck_kernel);
  deep = (scope / "cv3").convolution(deep, deep.channels(), {});
  const Value both = concat({deep, (scope / "cv2").convolution(layer.x(), deep.channels(), {})});
  return (scope / "cv4")
      .conv((scope / "bn").batch_norm(both, scope.activation(scope.file().dialect->activation)),
            layer.width());
}

Value csp_neck(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Value first = (scope / "cv1").conv(layer.x(), layer.width());
  const Value deep = block_chain(layer, plain, first, false);
  const Value both = concat({deep, (scope / "cv2").convolution(first, layer.width(), {})});
  return (scope / "cv3")
      .conv((scope / "bn").batch_norm(both, scope.activation(activations::mish)), layer.width());
}

using enum Module::Kind;
constexpr const Dialect* v7 = &yolov7_dialect;
const RegisterModules residual_modules{
    {"Bottleneck", alone<plain>, 4},
    {"BottleneckCSP", csp_original, 4, repeats_inside},
    {"BottleneckCSP2", csp_neck, 4, repeats_inside, &scaled_yolov4_dialect},
    {"BottleneckCSPA", csp_a<plain>, 4, repeats_inside, v7},
    {"BottleneckCSPB", csp_b<plain>, 4, repeats_inside, v7},
    {"BottleneckCSPC", csp_c<plain>, 4, repeats_inside, v7},
    {"C3", csp_a<plain>, 4, repeats_inside},
    {"C3Ghost", csp_a<ghost>, 4, repeats_inside},
    {"C3TR", csp_transformer, 4, repeats_inside},
    {"Ghost", ghost_alone, 3, stacked, v7},
    {"GhostBottleneck", ghost_alone, 3},
    {"GhostCSPA", csp_a<ghost>, 4, repeats_inside, v7},
    {"GhostCSPB", csp_b<ghost>, 4, repeats_inside, v7},
    {"GhostCSPC", csp_c<ghost>, 4, repeats_inside, v7},
    {"Res", alone<resnet>, 4, stacked, v7},
    {"ResCSPA", csp_a<resnet>, 4, repeats_inside, v7},
    {"ResCSPB", csp_b<resnet>, 4, repeats_inside, v7},
    {"ResCSPC", csp_c<resnet>, 4, repeats_inside, v7},
    {"ResX", alone<resnext>, 4, stacked, v7},
    {"ResXCSPA", csp_a<resnext>, 4, repeats_inside, v7},
    {"ResXCSPB", csp_b<resnext>, 4, repeats_inside, v7},
    {"ResXCSPC", csp_c<resnext>, 4, repeats_inside, v7},
};

}  // namespace
}  // namespace yoke
