#include "tasks/detect/anchor_modules.h"

#include <algorithm>
#include <cmath>

#include "graph/modules/blocks.h"
#include "ops/arithmetic/op.h"
#include "tasks/detect/anchor_head.h"

namespace yoke {

namespace {

/// Only a model with an anchor head has anchors, and every builder here checks that there are some.
const AnchorStyle& style_of(const Scope& scope) {
  // `ModelFile::head` may be wrapped in a custom loss.
  const ModelFile& file = scope.file();
  return dynamic_cast<const AnchorHead&>(head_of(file.module(file.layers.back().module), *file.dialect))
      .style();
}

/// Runs after every level has been measured. For each level, `anchors` has widths and heights in turn, in
/// pixels.
void declare_anchors(const Scope& scope, const std::vector<std::vector<double>>& anchors) {
  Forward& forward = scope.forward();
  const AnchorGrid grid = forward.grid;
  const int64_t sides = int64_t{2} * grid.anchors;
  const auto pixels = [=](Random&, int64_t i) { return anchors[i / sides][i % sides]; };
  const auto cells = [=](Random& random, int64_t i) {
    const int stride = grid.levels[i / sides].stride;
    return pixels(random, i) / stride;
  };
  const Shape shape{grid.level_count, grid.anchors, 2};
  forward.anchors = scope.state("anchors", Role::constant, shape, shape, cells);
  forward.entries.back().is_stored = style_of(scope).stores_anchors;
  if (style_of(scope).stores_anchor_grid) {
    const Shape grid_shape{grid.level_count, 1, grid.anchors, 1, 1, 2};
    scope.state("anchor_grid", Role::constant, grid_shape, grid_shape, pixels);
  }
}

/// The convolution that gives a level's logits.
/// Its biases start at the odds of about 8 objects in a 640-pixel image, spread evenly over the classes.
Value predict(const Scope& scope, Value x, int level, const ConvSettings& settings = {}) {
  Forward& forward = scope.forward();
  const AnchorGrid& grid = forward.grid;
  const int logits = grid.logits();
  const double objectness = std::log(8 / std::pow(640.0 / grid.levels.at(level).stride, 2));
  const double classes = std::log(0.6 / (grid.classes - style_of(scope).class_prior_offset));
  const auto initial = [=, noise = uniform_by_fan_in(x.channels() * settings.kernel * settings.kernel)](
                           Random& random, int64_t i) {
    const int64_t logit = i % logits;
    double prior = 0;
    if (logit == objectness_logit) prior = objectness;
    if (logit >= first_class_logit) prior = classes;
    return noise(random, i) + prior;
  };
  const int64_t channels = forward.output_channels = int64_t{grid.anchors} * logits;
  const Value y = scope.convolution(x, channels, settings, true);
  forward.entries.back().class_rows = {grid.anchors, first_class_logit};
  const Value bias = scope.per_channel("bias", Role::bias, y, {channels}, initial);
  forward.entries.back().class_rows = {grid.anchors, first_class_logit};
  return scope.named(y + bias);
}

/// The file's anchors, reversed if they run from large to small while the levels run the other way.
std::vector<std::vector<double>> ordered_anchors(const ModelFile& file, const AnchorGrid& grid) {
  const auto area = [](const std::vector<double>& sides) {
    double total = 0;
    for (size_t i = 0; i < sides.size(); i += 2) total += sides[i] * sides[i + 1];
    return total;
  };
  std::vector<std::vector<double>> anchors = file.anchors;
  const int stride_growth = grid.levels.at(grid.level_count - 1).stride - grid.levels[0].stride;
  if ((area(anchors.back()) - area(anchors.front())) * stride_growth < 0) std::ranges::reverse(anchors);
  return anchors;
}

/// A head's arguments are [nc, anchors], which the top of the file gives.
void begin_head(const Layer& layer, size_t inputs_per_level) {
  const ModelFile& file = layer.scope.file();
  const size_t levels = file.anchors.size();
  require(layer.arguments.word(1, "") == "anchors", "the arguments must be [nc, anchors]");
  require(layer.inputs.size() == levels * inputs_per_level,
          "'anchors' has {} levels, so 'from' must name {} layers, not {}", levels, levels * inputs_per_level,
          layer.inputs.size());
  for (size_t i = 0; i < layer.inputs.size(); ++i) {
    if (i < levels)
      measure_level(layer.scope, layer.inputs[i], static_cast<int>(i), static_cast<int>(levels));
    require(layer.inputs[i].type().shape[1] == layer.inputs[i % levels].type().shape[1],
            "input {} must be the size of input {}", i, i % levels);
  }
  const AnchorGrid& grid = layer.scope.forward().grid;
  declare_anchors(layer.scope, ordered_anchors(file, grid));
  declare_levels(layer.scope);
  // Upstream fills these in for the first image that it sees.
  const std::vector caches(levels, HostTensor({DType::f32, {1}}));
  declare_attributes(layer.scope,
                     {{"na", grid.anchors}, {"no", grid.logits()}, {"grid", caches}, {"inplace", true}});
  if (!style_of(layer.scope).stores_anchor_grid) declare_attributes(layer.scope, {{"anchor_grid", caches}});
}

Value implicit(const Scope& scope, Value x, int64_t channels, double mean) {
  declare(scope, mean == 0 ? "ImplicitA" : "ImplicitM");
  return scope.per_channel("implicit", Role::gain, x, {1, channels, 1, 1},
                           [mean](Random& random, int64_t) { return mean + 0.02 * random.normal(); });
}

void add_implicit_heads(const Layer& layer) {
  const Scope& scope = layer.scope;
  const AnchorGrid& grid = scope.forward().grid;
  for (int level = 0; level < grid.level_count; ++level) {
    const Value x = layer.inputs[level];
    const Value y =
        predict(scope / "m" / level, x + implicit(scope / "ia" / level, x, x.channels(), 0), level);
    scope.forward().outputs.push_back(
        y * implicit(scope / "im" / level, y, int64_t{grid.anchors} * grid.logits(), 1));
    scope.forward().entries.back().class_rows = {grid.anchors, first_class_logit};
  }
}

/// Like Detect, with a learned shift before each convolution and a learned scale after it (arXiv:2105.04206).
Value implicit_detect(const Layer& layer) {
  begin_head(layer, 1);
  add_implicit_heads(layer);
  return {};
}

/// IDetect on the first half of its inputs, and plain heads, used only in training, on the second half.
Value auxiliary_detect(const Layer& layer) {
  begin_head(layer, 2);
  add_implicit_heads(layer);
  Forward& forward = layer.scope.forward();
  const int levels = forward.grid.level_count;
  for (int level = 0; level < levels && layer.scope.training(); ++level) {
    forward.auxiliary_outputs.push_back(
        predict(layer.scope / "m2" / level, layer.inputs[levels + level], level));
  }
  return {};
}

/// The convolution before a [yolo]: [filters, size, stride, padding, groups, dilation, span, is exponential]
Value darknet_prediction(const Layer& layer) {
  const Arguments& a = layer.arguments;
  Forward& forward = layer.scope.forward();
  const auto level = static_cast<int>(forward.outputs.size());
  require(a.integer(2) == 1 && 2 * a.integer(3, {}, 0) + 1 == a.integer(1),
          "it must keep the size of its map");
  const auto levels = static_cast<int>(layer.scope.file().anchors.size());
  AnchorGrid::Level& measured = measure_level(layer.scope, layer.x(), level, levels);
  measured.coding = {.span = a.number(6), .is_exponential = a.flag(7, false)};
  forward.outputs.push_back(predict(layer.scope / "Conv2d", layer.x(), level, darknet_conv_settings(a)));
  if (level + 1 == forward.grid.level_count) declare_anchors(layer.scope, layer.scope.file().anchors);
  return forward.outputs.back();
}

const RegisterModules anchor_modules{
    {"[prediction]", darknet_prediction, 8, Module::Kind::stacked, &darknet_dialect},
    {"IAuxDetect", auxiliary_detect, 2, Module::Kind::head, &yolov7_dialect},
    {"IDetect", implicit_detect, 2, Module::Kind::head, &yolov7_dialect},
};

}  // namespace

void build_anchor_head(const Layer& layer) {
  begin_head(layer, 1);
  for (int level = 0; level < std::ssize(layer.inputs); ++level) {
    layer.scope.forward().outputs.push_back(predict(layer.scope / "m" / level, layer.inputs[level], level));
  }
}

}  // namespace yoke
