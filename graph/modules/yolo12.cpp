// The module that YOLO12 adds to YOLO11's (arXiv:2502.12524).

#include "graph/modules/ultralytics.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"

namespace yoke {
namespace {

constexpr int area_head_width = 32;

/// Each pixel attends to those of its own area. Only the positional encoding reaches across the areas.
Value area_attention(const Scope& scope, Value x, int areas) {
  const int64_t width = x.channels();
  const auto heads = static_cast<int>(width / area_head_width);
  declare(scope, "AAttn",
          {{"area", areas}, {"num_heads", heads}, {"head_dim", area_head_width}, {"all_head_dim", width}});
  return attention_with_positions(scope, x, {heads, area_head_width, areas}, 7);
}

/// Adds area attention, and then a two-layer MLP.
Value area_block(const Scope& scope, Value x, int areas, double expansion) {
  declare(scope, "ABlock");
  std::vector<StateEntry>& entries = scope.forward().entries;
  const size_t first_entry = entries.size();
  x = x + area_attention(scope / "attn", x, areas);
  const Value hidden = (scope / "mlp" / 0).conv(x, hidden_width(x.channels(), expansion));
  x = x + (scope / "mlp" / 1).conv(hidden, x.channels(), {.activation = activations::identity});
  for (StateEntry& entry : std::span(entries).subspan(first_entry)) {
    if (entry.is_filter()) entry.initial = [](Random& random, int64_t) { return 0.02 * random.normal(); };
  }
  return x;
}

/// [channels, attention, areas, residual, the MLP's expansion, expansion, groups, shortcut]
Value a2c2f(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Arguments& a = layer.arguments;
  const bool has_attention = a.flag(1, true);
  const bool is_large = scope.file().scale == "l" || scope.file().scale == "x";
  const int64_t hidden = hidden_width(layer.width(), a.number(5, 0.5));
  require(!has_attention || hidden % area_head_width == 0,
          "its {} hidden channels cannot be divided among heads of {}", hidden, area_head_width);
  // Files write -1 for the areas where there is no attention.
  const int areas = std::max(1, a.integer(2, 1, -1));
  Values parts{(scope / "cv1").conv(layer.x(), hidden)};
  for (int i = 0; i < layer.repeats; ++i) {
    const Scope block = scope / "m" / i;
    Value x = parts.back();
    if (has_attention) {
      for (int unit = 0; unit < 2; ++unit)
        x = area_block(block / unit, x, areas, a.number(4, is_large ? 1.2 : 2));
    } else {
      x = c3k(block, x, a.flag(7, true), a.integer(6, 1));
    }
    parts.push_back(x);
  }
  const Value y = (scope / "cv2").conv(concat(parts), layer.width());
  if (!has_attention || !a.flag(3, is_large)) {
    declare_attributes(scope, {{"gamma", {}}});
    return y;
  }
  require(y.channels() == layer.x().channels(), "with a residual it must keep its input's {} channels",
          layer.x().channels());
  return layer.x() + y * scope.per_channel("gamma", Role::weight, y, {y.channels()},
                                           [](Random&, int64_t) { return 0.01; });
}

const RegisterModules yolo12_modules{{"A2C2f", a2c2f, 8, Module::Kind::repeats_inside}};

}  // namespace
}  // namespace yoke
