// Modules that weigh pixels or channels by their content.

#include <cmath>

#include "graph/modules/blocks.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/attention/op.h"
#include "ops/concat/op.h"
#include "ops/conv/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"

namespace yoke {

Value attend(Value queries, Value keys, Value values, int heads, int areas) {
  const auto by_head = [&](Value x) {
    require(x.channels() % heads == 0, "{} channels cannot be divided among {} heads", x.channels(), heads);
    return reshape(x, {0, -1, heads, x.channels() / heads});
  };
  require(queries.type() == keys.type(), "the queries are {}, and the keys {}", queries.type().str(),
          keys.type().str());
  const Value all = concat({by_head(queries), by_head(keys), by_head(values)});
  const SelfAttention attention{heads, static_cast<int>(keys.channels() / heads), areas};
  return emit(Reshape{}, {emit(attention, {reshape(all, {0, 1, -1, heads * all.channels()})}), values});
}

namespace {

/// nn.MultiheadAttention.
Value multi_head(const Scope& scope, const std::array<Value, 3>& inputs, int heads) {
  const int64_t width = inputs[0].channels();
  const double bound = std::sqrt(6 / static_cast<double>(4 * width));
  declare(scope, "nn.MultiheadAttention",
          {{"embed_dim", width},
           {"kdim", width},
           {"vdim", width},
           {"num_heads", heads},
           {"head_dim", width / heads},
           {"dropout", 0.0},
           {"batch_first", false},
           {"add_zero_attn", false},
           {"bias_k", {}},
           {"bias_v", {}}});
  const auto zero = [](Random&, int64_t) { return 0.0; };
  const Value filters =
      scope.state("in_proj_weight", Role::weight, {3 * width, width}, {3 * width, 1, 1, width},
                  [bound](Random& random, int64_t) { return random.uniform(-bound, bound); });
  const Value biases = scope.state("in_proj_bias", Role::gain, {3 * width}, {3 * width}, zero);
  Values projected;
  for (int i = 0; i < 3; ++i) {
    projected.push_back(emit(Conv{}, {inputs.at(i), slice(filters, 0, i * width, width)}) +
                        slice(biases, 0, i * width, width));
  }
  const Scope out = scope / "out_proj";
  const Value y = out.linear(attend(projected[0], projected[1], projected[2], heads), width, false);
  return y + out.per_channel("bias", Role::bias, y, {width}, zero);
}

constexpr int usual_reduction = 16;
constexpr int largest_reduction = 64;

/// SE and CBAM keep their input's channels, so their first argument is optional, and files differ in whether
/// they have it. It is there if the row is full, or if it equals those channels before or after scaling.
bool starts_with_channels(const Layer& layer, size_t full_row) {
  const Arguments& a = layer.arguments;
  if (!a.has(0)) return a.size() == full_row;
  const int64_t channels = layer.x().channels();
  if (a.integer(0) == channels || layer.width() == channels) return true;
  require(a.size() < full_row, "it keeps its input's {} channels, so argument 1 cannot be {}", channels,
          a.integer(0));
  return false;
}

/// Refuses a number that is more likely to be some layer's channels, unless None stands in their place.
int read_reduction(const Layer& layer, size_t index) {
  const int reduction = layer.arguments.integer(index, usual_reduction);
  const int64_t channels = layer.x().channels();
  require(!layer.arguments.has(0) || reduction <= usual_reduction ||
              (reduction <= largest_reduction && reduction < channels),
          "{} is neither the {} channels of its input nor a likely reduction; if it is the reduction, write "
          "None for the channels and then every other argument",
          reduction, channels);
  return reduction;
}

/// [[channels,] reduction]: squeeze and excitation (arXiv:1709.01507).
Value squeeze_excite(const Layer& layer) {
  const Value x = layer.x();
  const bool has_channels = starts_with_channels(layer, 2);
  const int reduction = read_reduction(layer, has_channels ? 1 : 0);
  if (layer.arguments.has(0)) {
    layer.scope.forward().notes.push_back(
        fmt::format("{} is SE {}, read as {} channels and a reduction of {}.", layer.scope.path(),
                    layer.arguments.str(), x.channels(), reduction));
  }
  const int64_t hidden = std::max<int64_t>(1, x.channels() / reduction);
  const Value squeezed = activate((layer.scope / "fc1").linear(mean(x, {2, 1}), hidden), activations::relu);
  return x * activate((layer.scope / "fc2").linear(squeezed, x.channels()), activations::sigmoid);
}

/// [[channels,] reduction, kernel], or [[channels,] kernel] for a kernel of 3 or 7: attention over channels,
/// and then over pixels (arXiv:1807.06521).
Value block_attention(const Layer& layer) {
  const Scope& scope = layer.scope;
  Value x = layer.x();
  const Arguments& a = layer.arguments;
  const auto is_kernel = [&](size_t index) {
    return a.size() == index + 1 && (a.word(index, "") == "3" || a.word(index, "") == "7");
  };
  const size_t first = !is_kernel(0) && starts_with_channels(layer, 3) ? 1 : 0;
  const int reduction = is_kernel(first) ? usual_reduction : read_reduction(layer, first);
  const int kernel = a.side(is_kernel(first) ? first : first + 1, 7);
  if (a.has(0)) {
    scope.forward().notes.push_back(
        fmt::format("{} is CBAM {}, read as {} channels, a reduction of {} and a kernel of {}.", scope.path(),
                    a.str(), x.channels(), reduction, kernel));
  }
  const int64_t hidden = std::max<int64_t>(1, x.channels() / reduction);
  // The average and the maximum go through the same MLP, so they are laid out as two pixels of one map.
  const Value pooled = reshape(concat({mean(x, {2, 1}), max(x, {2, 1})}), {0, 1, 2, x.channels()});
  const Value squeezed = activate((scope / "fc1").linear(pooled, hidden, false), activations::relu);
  x = x * activate(sum((scope / "fc2").linear(squeezed, x.channels(), false), {2}), activations::sigmoid);
  const Value map = (scope / "conv").convolution(concat({mean(x, {3}), max(x, {3})}), 1, {kernel});
  return x * activate(map, activations::sigmoid);
}

const RegisterModules attention_modules{{"CBAM", block_attention, 3}, {"SE", squeeze_excite, 2}};

}  // namespace

// YOLOv5's transformer has no layer norms, and a linear layer of each pixel in place of a positional
// embedding.
Value transformer(const Scope& scope, Value x, int heads, int layers) {
  const int64_t width = x.channels();
  declare(scope, "TransformerBlock", {{"c2", width}, {"conv", {}}});
  x = x + (scope / "linear").linear(x, width);
  for (int i = 0; i < layers; ++i) {
    const Scope layer = scope / "tr" / i;
    declare(layer, "TransformerLayer");
    const auto project = [&](const char* name, Value from) {
      return (layer / name).linear(from, width, false);
    };
    x = multi_head(layer / "ma", {project("q", x), project("k", x), project("v", x)}, heads) + x;
    x = project("fc2", project("fc1", x)) + x;
  }
  return x;
}

}  // namespace yoke
