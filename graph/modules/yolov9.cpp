// The modules of YOLOv9 (arXiv:2402.13616), in Ultralytics' form.

#include <algorithm>
#include <numeric>

#include "graph/modules/ultralytics.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/avg_pool/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"
#include "ops/upsample/op.h"

namespace yoke {
namespace {

/// A 3x3 and a 1x1 branch, which folding merges into one.
Value two_branch_conv(const Scope& scope, Value x) {
  declare(scope, "RepConv", {{"g", 1}, {"c1", x.channels()}, {"c2", x.channels()}, {"bn", {}}});
  const auto branch = [&](const char* name, int kernel) {
    return (scope / name).conv(x, x.channels(), {.kernel = kernel, .activation = activations::identity});
  };
  const Value large = branch("conv1", 3);
  return activate(large + branch("conv2", 1), scope.activation(activations::silu));
}

Value rep_bottleneck(const Scope& scope, Value x) {
  declare(scope, "RepBottleneck");
  return with_shortcut(scope, x, (scope / "cv2").conv(two_branch_conv(scope / "cv1", x), x.channels(), {3}),
                       true);
}

/// Two blocks run one after the other on the second half of `cv1`, and all four parts are joined.
Value aggregate_layers(const Layer& layer, const InnerBlock& block) {
  const int middle = layer.arguments.integer(1);
  require(middle % 2 == 0, "argument 2 is halved, so it cannot be {}", middle);
  declare_attributes(layer.scope, {{"c", middle / 2}});
  const Value both = (layer.scope / "cv1").conv(layer.x(), middle);
  const Value third = block(layer.scope / "cv2", half_of(both, 1));
  const Value fourth = block(layer.scope / "cv3", third);
  return (layer.scope / "cv4").conv(concat({both, third, fourth}), layer.width());
}

/// [channels, middle channels, a block's channels, bottlenecks in a block]
Value rep_elan(const Layer& layer) {
  const int channels = layer.arguments.integer(2);
  const int count = layer.arguments.integer(3, 1);
  require(count <= 200, "it has at most 200 bottlenecks in a block");
  return aggregate_layers(layer, [&](const Scope& scope, Value x) {
    declare(scope / 0, "RepCSP");
    return (scope / 1).conv(csp_block(scope / 0, x, channels, count, rep_bottleneck), channels, {3});
  });
}

/// [channels, middle channels, a block's channels]
Value plain_elan(const Layer& layer) {
  return aggregate_layers(
      layer, [&](const Scope& scope, Value x) { return scope.conv(x, layer.arguments.integer(2), {3}); });
}

/// [channels, middle channels, window]
Value pooling_elan(const Layer& layer) {
  const int window = layer.arguments.integer(2, 5);
  Values levels{(layer.scope / "cv1").conv(layer.x(), layer.arguments.integer(1))};
  for (const char* name : {"cv2", "cv3", "cv4"})
    levels.push_back(pool(layer.scope / name, levels.back(), {window, 1, window / 2}));
  return (layer.scope / "cv5").conv(concat(levels), layer.width());
}

/// The result is one pixel smaller each way.
Value averaged_neighbours(Value x) {
  return avg_pool(x, {.size = 2});
}

/// [channels]
Value smoothed_conv(const Layer& layer) {
  return (layer.scope / "cv1").conv(averaged_neighbours(layer.x()), layer.width(), {3, 2});
}

/// [channels]: half of the channels shrink by a convolution, and half by max-pooling.
Value smoothed_down(const Layer& layer) {
  require(layer.x().channels() % 2 == 0, "it halves its input, which has {} channels", layer.x().channels());
  const int64_t half = hidden_width(layer.width(), 0.5);
  const Value x = averaged_neighbours(layer.x());
  const Value convolved = (layer.scope / "cv1").conv(half_of(x, 0), half, {3, 2});
  return concat({convolved, (layer.scope / "cv2").conv(max_pool(half_of(x, 1), {3, 2, 1}), half)});
}

std::vector<int> piece_widths(const Arguments& arguments) {
  std::vector<int> widths = arguments.integers(0, {});
  require(!widths.empty(), "argument 1 must be a list of channels");
  return widths;
}

/// [[the channels of each piece], kernel, stride, padding, groups]. The pieces stay side by side in one map,
/// from which CBFuse takes them.
Value branch_pieces(const Layer& layer) {
  const Arguments& a = layer.arguments;
  const std::vector<int> widths = piece_widths(a);
  ConvSettings settings{.kernel = a.side(1, 1), .stride = a.side(2, 1), .groups = a.integer(4, 1)};
  if (a.has(3)) settings.padding = a.side(3, {}, 0);
  declare_attributes(layer.scope, {{"c2s", widths}});
  return (layer.scope / "conv")
      .biased_convolution(layer.x(), std::reduce(widths.begin(), widths.end()), settings);
}

/// One piece of `source`, which is the output of a CBLinear layer.
Value piece_of(const Scope& scope, Value source, int piece) {
  const Values& outputs = scope.forward().layers;
  const auto index = std::ranges::find(outputs, source.id, &Value::id) - outputs.begin();
  require(index < std::ssize(outputs) && scope.file().layers[index].module == "CBLinear",
          "every layer in 'from' but the last must be a CBLinear");
  const std::vector<int> widths = piece_widths(scope.file().layers[index].arguments);
  require(piece < std::ssize(widths), "layer {} has {} pieces, so none has the index {}", index,
          widths.size(), piece);
  return slice(source, 3, std::reduce(widths.begin(), widths.begin() + piece), widths[piece]);
}

/// [[the piece of each source but the last]]: adds those pieces, enlarged, to the last source.
Value fuse_pieces(const Layer& layer) {
  const std::vector<int> pieces = layer.arguments.integers(0, {}, 0);
  require(!pieces.empty(), "argument 1 must be a list of indices of pieces");
  require(pieces.size() + 1 == layer.inputs.size(),
          "it needs the index of a piece for each of the first {} layers in 'from', and has {}",
          layer.inputs.size() - 1, pieces.size());
  declare_attributes(layer.scope, {{"idx", pieces}});
  Values terms;
  for (size_t i = 0; i < pieces.size(); ++i)
    terms.push_back(piece_of(layer.scope, layer.inputs[i], pieces[i]));
  terms.push_back(layer.inputs.back());
  // From the smallest map up, so that only one of them is enlarged to the full size.
  const auto rows = [](Value x) { return x.type().shape[1]; };
  std::ranges::stable_sort(terms, {}, rows);
  require(rows(terms.back()) == rows(layer.inputs.back()), "the last layer in 'from' must be the largest");
  Value total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    const auto factor = static_cast<int>(rows(terms[i]) / rows(total));
    if (factor > 1) total = emit(Upsample{factor}, {total});
    require(total.type() == terms[i].type(), "it cannot add maps of {} and {}", to_string(total.type().shape),
            to_string(terms[i].type().shape));
    total = total + terms[i];
  }
  return total;
}

const RegisterModules yolov9_modules{
    {"AConv", smoothed_conv, 1},    {"ADown", smoothed_down, 1}, {"CBFuse", fuse_pieces, 1},
    {"CBLinear", branch_pieces, 5}, {"ELAN1", plain_elan, 3},    {"RepNCSPELAN4", rep_elan, 4},
    {"SPPELAN", pooling_elan, 3},
};

}  // namespace
}  // namespace yoke
