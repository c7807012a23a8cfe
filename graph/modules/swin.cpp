// The layers of the Swin Transformer: attention within windows, which every second layer shifts by half their
// size (arXiv:2103.14030).

#include <cmath>

#include "graph/modules/blocks.h"
#include "graph/modules/norms.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"
#include "ops/matmul/op.h"
#include "ops/reduce/op.h"
#include "ops/windows/op.h"

namespace yoke {
namespace {

Value window_attention(const Scope& scope, Value x, const Windows& windows, int heads) {
  const int64_t channels = x.channels();
  const Shape entries{windows.offsets(), heads};
  const Value table = scope.state("relative_position_bias_table", Role::gain, entries, entries,
                                  [](Random& random, int64_t) { return 0.02 * random.normal(); });
  const Value tiles = emit(SplitWindows{windows}, {x});
  const auto by_head = [&](const char* name, std::vector<int> order) {
    return transpose(reshape((scope / name).linear(tiles, channels), {0, -1, heads, channels / heads}),
                     std::move(order));
  };
  const Value queries = by_head("query", {0, 2, 3, 1});
  const Value keys = by_head("key", {0, 2, 1, 3});
  const Value values = by_head("value", {0, 2, 1, 3});
  x.graph->set_label(scope.path());
  // Scores are [window, head, key, query], so that the softmax handles many queries at once. It also applies
  // the scale, which the bias makes up for.
  const double scale = std::sqrt(heads / static_cast<double>(channels));
  const Value scores = emit(AddWindowBias{windows, 1 / scale}, {matmul(keys, queries), table, x});
  const Value mixed = transpose(emit(MatMul{true}, {softmax(scores, 2, scale), values}), {0, 2, 1, 3});
  const Value map =
      emit(MergeWindows{windows}, {reshape(mixed, {0, windows.size, windows.size, channels}), x});
  return (scope / "proj").linear(map, channels);
}

struct SwinSettings {
  int layers = 2;
  /// By default, one for every 32 channels.
  std::optional<int> heads = {};
  int window = 8;
};

Value swin_layers(const Scope& scope, Value x, const SwinSettings& settings) {
  constexpr int largest_window = 16;
  require(settings.window <= largest_window, "the window is at most {} pixels wide, not {}", largest_window,
          settings.window);
  const int64_t channels = x.channels();
  const int heads = settings.heads.value_or(std::max(1, static_cast<int>(channels / 32)));
  require(channels % heads == 0, "{} channels cannot be divided among {} heads", channels, heads);
  for (int i = 0; i < settings.layers; ++i) {
    const Scope layer = scope / "layers" / i;
    const Windows windows{settings.window, i % 2 == 0 ? 0 : settings.window / 2};
    x = x + window_attention(layer / "attn", layer_norm(layer / "norm1", x), windows, heads);
    const Value wide = (layer / "mlp" / "fc1").linear(layer_norm(layer / "norm2", x), 4 * channels);
    x = x + (layer / "mlp" / "fc2").linear(activate(wide, {"GELU"}), channels);
  }
  return x;
}

/// [channels, heads, layers, window]
Value swin_block(const Layer& layer) {
  constexpr int most_layers = 64;
  const Arguments& a = layer.arguments;
  Value x = layer.x();
  if (a.has(0) && layer.width() != x.channels()) x = (layer.scope / "conv").conv(x, layer.width());
  SwinSettings settings{.layers = a.integer(2, 2), .window = a.side(3, 8)};
  require(settings.layers <= most_layers, "it has at most {} layers, not {}", most_layers, settings.layers);
  if (a.has(1)) settings.heads = a.integer(1);
  return swin_layers(layer.scope, x, settings);
}

/// [channels, shortcut, groups, expansion]: C3 around Swin layers, which have no use for the middle two.
Value csp_swin(const Layer& layer) {
  const Scope& scope = layer.scope;
  const int64_t hidden = hidden_width(layer.width(), layer.arguments.number(3, 0.5));
  const Value deep =
      swin_layers(scope / "m", (scope / "cv1").conv(layer.x(), hidden), {.layers = layer.repeats});
  return (scope / "cv3").conv(concat({deep, (scope / "cv2").conv(layer.x(), hidden)}), layer.width());
}

const RegisterModules swin_modules{{"C3STR", csp_swin, 4, Module::Kind::repeats_inside},
                                   {"SwinTransformerBlock", swin_block, 4}};

}  // namespace
}  // namespace yoke
