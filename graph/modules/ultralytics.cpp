// The modules of YOLOv8, YOLO11 and YOLO26.

#include "graph/modules/ultralytics.h"

#include <algorithm>
#include <cmath>

#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

/// YOLO11's attention. Each head has about 64 value channels, and half as many for queries and for keys.
Value position_attention(const Scope& scope, Value x) {
  const auto heads = static_cast<int>(std::max<int64_t>(x.channels() / 64, 1));
  require(x.channels() > 1 && x.channels() % heads == 0,
          "{} channels cannot be divided among heads of about 64", x.channels());
  const auto value_width = static_cast<int>(x.channels() / heads);
  const SelfAttention attention{.heads = heads, .key_width = value_width / 2};
  declare(scope, "Attention",
          {{"num_heads", heads},
           {"head_dim", value_width},
           {"key_dim", attention.key_width},
           {"scale", std::pow(attention.key_width, -0.5)}});
  return attention_with_positions(scope, x, attention, 3);
}

Value psa_block(const Scope& scope, Value x) {
  declare(scope, "PSABlock", {{"add", true}});
  return attention_then_mlp(scope, x);
}

/// [channels, shortcut, groups, expansion]
Value c2f(const Layer& layer) {
  const Arguments& a = layer.arguments;
  return keep_every_block(layer, a.number(3, 0.5), [&](const Scope& scope, Value x) {
    return bottleneck(scope, x, {x.channels(), 1, a.flag(1, false), a.integer(2, 1), 3});
  });
}

/// [channels, shortcut, groups, expansion]
Value c2(const Layer& layer) {
  const Arguments& a = layer.arguments;
  const Value both = both_halves(layer, a.number(3, 0.5));
  Values parts{half_of(both, 0), half_of(both, 1)};
  for (int i = 0; i < layer.repeats; ++i) {
    parts[0] = bottleneck(layer.scope / "m" / i, parts[0],
                          {parts[0].channels(), 1, a.flag(1, true), a.integer(2, 1), 3});
  }
  return (layer.scope / "cv2").conv(concat(parts), layer.width());
}

/// [channels, whether its blocks are C3k, expansion, attention, groups, shortcut]
Value c3k2(const Layer& layer) {
  const Arguments& a = layer.arguments;
  const std::string& scale = layer.scope.file().scale;
  const bool nests = a.flag(1, false) || scale == "m" || scale == "l" || scale == "x";
  return keep_every_block(layer, a.number(2, 0.5), [&](const Scope& scope, Value x) {
    const Inner inner{x.channels(), 0.5, a.flag(5, true), a.integer(4, 1), 3};
    if (a.flag(3, false)) return psa_block(scope / 1, bottleneck(scope / 0, x, inner));
    return nests ? c3k(scope, x, inner.shortcut, inner.groups) : bottleneck(scope, x, inner);
  });
}

/// [channels, expansion]
Value c2psa(const Layer& layer) {
  return on_second_half(layer, [&](const Scope& scope, Value x) {
    for (int i = 0; i < layer.repeats; ++i) x = psa_block(scope / "m" / i, x);
    return x;
  });
}

const RegisterModules ultralytics_modules{
    {"C2", c2, 4, Module::Kind::repeats_inside},
    {"C2PSA", c2psa, 2, Module::Kind::repeats_inside},
    {"C2f", c2f, 4, Module::Kind::repeats_inside},
    {"C3k2", c3k2, 6, Module::Kind::repeats_inside},
};

}  // namespace

Value both_halves(const Layer& layer, double expansion) {
  const int64_t half = hidden_width(layer.width(), expansion);
  declare_attributes(layer.scope, {{"c", half}});
  return (layer.scope / "cv1").conv(layer.x(), 2 * half);
}

Value half_of(Value both, int which) {
  return slice(both, 3, which * both.channels() / 2, both.channels() / 2);
}

Value keep_every_block(const Layer& layer, double expansion, const InnerBlock& block) {
  // The two halves stay one tensor, so that the convolution can write them straight into the concat.
  Values parts{both_halves(layer, expansion)};
  Value last = half_of(parts[0], 1);
  for (int i = 0; i < layer.repeats; ++i) {
    last = block(layer.scope / "m" / i, last);
    parts.push_back(last);
  }
  return (layer.scope / "cv2").conv(concat(parts), layer.width());
}

Value csp_block(const Scope& scope, Value x, int64_t channels, int count, const InnerBlock& block) {
  const int64_t hidden = hidden_width(channels, 0.5);
  Value deep = (scope / "cv1").conv(x, hidden);
  for (int i = 0; i < count; ++i) deep = block(scope / "m" / i, deep);
  return (scope / "cv3").conv(concat({deep, (scope / "cv2").conv(x, hidden)}), channels);
}

Value c3k(const Scope& scope, Value x, bool shortcut, int groups) {
  declare(scope, "C3k");
  return csp_block(scope, x, x.channels(), 2, [&](const Scope& block, Value deep) {
    return bottleneck(block, deep, {deep.channels(), 1, shortcut, groups, 3});
  });
}

Value attention_with_positions(const Scope& scope, Value x, const SelfAttention& attention,
                               int position_kernel) {
  const ConvSettings linear{.activation = activations::identity};
  const int64_t before_values = int64_t{2} * attention.key_width;
  const int64_t value_width = x.channels() / attention.heads;
  const Value all = (scope / "qkv").conv(x, attention.heads * (before_values + value_width), linear);
  const Value mixed = emit(attention, {all});
  const Value by_head = reshape(all, {0, -1, before_values + value_width});
  const Value values = emit(Reshape{}, {slice(by_head, 2, before_values, value_width), mixed});
  const Value positions = depthwise_conv(scope / "pe", values, x.channels(),
                                         {.kernel = position_kernel, .activation = activations::identity});
  return (scope / "proj").conv(mixed + positions, x.channels(), linear);
}

Value attention_then_mlp(const Scope& scope, Value x) {
  x = x + position_attention(scope / "attn", x);
  const Value hidden = (scope / "ffn" / 0).conv(x, 2 * x.channels());
  return x + (scope / "ffn" / 1).conv(hidden, x.channels(), {.activation = activations::identity});
}

Value on_second_half(const Layer& layer, const InnerBlock& block) {
  require(layer.width() == layer.x().channels(), "it must keep its input's {} channels",
          layer.x().channels());
  const Value both = both_halves(layer, layer.arguments.number(1, 0.5));
  const Value first = half_of(both, 0);
  const Value second = block(layer.scope, half_of(both, 1));
  return (layer.scope / "cv2").conv(concat({first, second}), layer.width());
}

}  // namespace yoke
