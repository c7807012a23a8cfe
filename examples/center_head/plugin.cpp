// A detection head in the manner of CenterNet (arXiv:1904.07850), with its own loss and metric. Each cell of
// one map predicts a heatmap value for each class, and a box. The loss is composed of ordinary ops, so yoke
// derives its gradient and runs it on any device.

#include <algorithm>

#include "graph/modules.h"
#include "ops/concat/op.h"
#include "ops/constant/op.h"
#include "ops/elementwise/op.h"
#include "ops/indexing/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"
#include "tasks/detect/task.h"

namespace {
using namespace yoke;

/// The layers: one 1x1 convolution that gives 4 box values and then the class logits.
Value build(const Layer& layer) {
  const int channels = 4 + layer.scope.file().classes;
  const Value map = layer.scope.convolution(layer.x(), channels, {});
  // Most cells are background, so the heatmap starts near zero.
  const auto prior = [](Random& /*random*/, int64_t channel) { return channel < 4 ? 0.0 : -4.0; };
  add_level(layer.scope, map + layer.scope.per_channel("bias", Role::bias, map, {channels}, prior));
  return {};
}

/// The head's output as [image, cell, value]. Positions and sizes are in pixels.
struct Cells {
  double stride;
  Value centre, box_centre, log_size, logits;

  explicit Cells(const Forward& forward) : stride(forward.grid.levels[0].stride) {
    const Value map = upcast(forward.outputs[0]);
    const auto channels = [&](int first, int64_t count) { return slice(map, 3, first, count); };
    const auto flat = [](Value x) { return reshape(x, {0, -1, x.channels()}); };
    const Value zero = detach(channels(0, 1)) * 0;
    centre = (flat(concat({zero + arange_like(map, 2), zero + arange_like(map, 1)})) + 0.5) * stride;
    box_centre = centre + flat(channels(0, 2)) * stride;
    log_size = flat(channels(2, 2)) + std::log(4 * stride);
    logits = flat(channels(4, map.channels() - 4));
  }
};

struct CenterHead : Head {
  std::string_view task() const override { return "detect and count"; }
  std::vector<LossTerm> loss_terms() const override {
    return {{"heat", "Heatmap loss"}, {"box", "Box loss"}};
  }
  std::vector<HeadHyperparameter> hyperparameters() const override {
    return {{.name = "box", .default_value = 1, .help = "Gain of the box loss", .evolution = {{0.2, 5}}}};
  }

  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override {
    const Cells cells(forward);
    const PaddedTargets truth = targets.padded(forward);
    const Value centres = slice(truth.boxes, 2, 0, 2);
    const Value sizes = clamp_min(slice(truth.boxes, 2, 2, 2), 1);

    // Each object is a Gaussian around its centre, [image, cell, object]. A cell learns the highest one.
    const auto distance = [&](int axis) {
      const Value sigma = clamp_min(slice(sizes, 2, axis, 1) / 6, cells.stride * 0.75);
      return (slice(cells.centre, 2, axis, 1) - transpose(slice(centres, 2, axis, 1))) / transpose(sigma);
    };
    const Value gaussians = exp((square(distance(0)) + square(distance(1))) * -0.5) * transpose(truth.mask);
    const Value heat = max(gaussians, {2});
    const Value object = argmax(gaussians, 2);
    const auto of_object = [&](Value values) { return gather(values, 1, object); };

    const Value heat_loss = binary_cross_entropy_with_logits(cells.logits, of_object(truth.classes) * heat);
    const Value box_loss = abs(cells.box_centre - of_object(centres)) / of_object(sizes) +
                           abs(cells.log_size - log(of_object(sizes)));
    const Value total_heat = Loss::normalizer(forward, heat);
    return Loss::of(forward, {sum(heat_loss) / total_heat,
                              sum(box_loss * heat) / total_heat * settings.hyperparameters.at("box")});
  }

  Predictions decode(const Forward& forward) const override {
    const Cells cells(forward);
    return Predictions::of(concat({cells.box_centre, exp(cells.log_size)}), sigmoid(cells.logits));
  }
};

/// Detection, with one more metric: by how many objects the confident predictions miscount an image.
struct CountingTask : DetectionTask {
  MetricList metrics(int classes) const override {
    const auto count_error = [](const Instances& found, const Instances& truth) {
      const auto counted = std::ranges::count_if(found.scores, [](float score) { return score > 0.4F; });
      return std::abs(counted - std::ssize(truth));
    };
    MetricList all = DetectionTask::metrics(classes);
    all.push_back(std::make_unique<MeanMetric>("count_error", count_error));
    return all;
  }
};

const RegisterModules modules{head_module<CenterHead>("CenterDetect", build, 0)};
const RegisterTask<CountingTask> task("detect and count");

}  // namespace
