#include <algorithm>
#include <cmath>

#include "graph/modules/heads.h"
#include "ops/arithmetic/op.h"

namespace yoke {

AnchorGrid::Level& measure_level(const Scope& scope, Value x, int level, int levels) {
  const ModelFile& file = scope.file();
  Forward& forward = scope.forward();
  const Shape& map = x.type().shape;
  const auto height = static_cast<int>(map[1]);
  require(forward.image_height % height == 0, "its input has {} rows, which do not divide the image's {}",
          height, forward.image_height);
  forward.grid = {static_cast<int>(map[0]), file.anchors_per_level(), file.classes, levels,
                  forward.grid.levels};
  return forward.grid.levels.at(level) = {height, static_cast<int>(map[2]), forward.image_height / height};
}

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
  forward.entries.back().is_stored = scope.file().dialect->stores_anchors;
  if (scope.file().dialect->has_anchor_grid) {
    const Shape grid_shape{grid.level_count, 1, grid.anchors, 1, 1, 2};
    scope.state("anchor_grid", Role::constant, grid_shape, grid_shape, pixels);
  }
}

// Biases start at the odds of about 8 objects in a 640-pixel image, spread evenly over the classes.
Value predict(const Scope& scope, Value x, int level, const ConvSettings& settings) {
  Forward& forward = scope.forward();
  const AnchorGrid& grid = forward.grid;
  const int logits = grid.logits();
  const double objectness = std::log(8 / std::pow(640.0 / grid.levels.at(level).stride, 2));
  const double classes = std::log(0.6 / (grid.classes - scope.file().dialect->class_prior_offset));
  const auto initial = [=, noise = uniform_by_fan_in(x.channels() * settings.kernel * settings.kernel)](
                           Random& random, int64_t i) {
    const int64_t logit = i % logits;
    return noise(random, i) + (logit < objectness_logit    ? 0
                               : logit == objectness_logit ? objectness
                                                           : classes);
  };
  const int64_t channels = int64_t{grid.anchors} * logits;
  const Value y = scope.convolution(x, channels, settings, true);
  forward.entries.back().class_rows = {grid.anchors, first_class_logit};
  const Value bias = scope.per_channel("bias", Role::bias, y, {channels}, initial);
  forward.entries.back().class_rows = {grid.anchors, first_class_logit};
  return scope.named(y + bias);
}

namespace {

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
  declare_anchors(layer.scope, ordered_anchors(file, layer.scope.forward().grid));
}

Value implicit(const Scope& scope, Value x, int64_t channels, double mean) {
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
    scope.forward().heads.push_back(
        y * implicit(scope / "im" / level, y, int64_t{grid.anchors} * grid.logits(), 1));
    scope.forward().entries.back().class_rows = {grid.anchors, first_class_logit};
  }
}

/// One 1x1 convolution for each level.
Value detect(const Layer& layer) {
  if (layer.scope.file().dialect->is_anchor_free) return point_head(layer);
  begin_head(layer, 1);
  for (int level = 0; level < std::ssize(layer.inputs); ++level) {
    layer.scope.forward().heads.push_back(predict(layer.scope / "m" / level, layer.inputs[level], level));
  }
  return {};
}

/// The same, with a learned shift before it and a learned scale after it (arXiv:2105.04206).
Value implicit_detect(const Layer& layer) {
  begin_head(layer, 1);
  add_implicit_heads(layer);
  return {};
}

/// The same on the first half of its inputs, and plain heads, used only in training, on the second.
Value auxiliary_detect(const Layer& layer) {
  begin_head(layer, 2);
  add_implicit_heads(layer);
  Forward& forward = layer.scope.forward();
  const int levels = forward.grid.level_count;
  for (int level = 0; level < levels && layer.scope.training(); ++level) {
    forward.auxiliary_heads.push_back(
        predict(layer.scope / "m2" / level, layer.inputs[levels + level], level));
  }
  return {};
}

const RegisterModules registered{
    {"Detect", detect, 2, Module::Kind::head},
    {"IAuxDetect", auxiliary_detect, 2, Module::Kind::head, &yolov7_dialect},
    {"IDetect", implicit_detect, 2, Module::Kind::head, &yolov7_dialect},
};

}  // namespace
}  // namespace yoke
