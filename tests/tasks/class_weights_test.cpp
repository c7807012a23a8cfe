#include <cmath>

#include "graph/modules.h"
#include "graph/scope.h"
#include "ops/arithmetic/op.h"
#include "ops/detection/points.h"
#include "tasks/detect/task.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

constexpr int weighted_classes = 5;

/// The loss of one image, and its gradient by the class logits, which are `random_tensor(..., 1)`.
NamedTensors loss_with_power(Device& device, DType dtype, double power) {
  Graph graph;
  Forward forward;
  forward.grid = {1, 1, weighted_classes, 2};
  const std::array labels{
      Instances{.classes = {0, 1, 4}, .boxes = {{0, 0, 0.5, 0.6}, {0.4, 0.4, 1, 1}, {0.5, 0, 1, 0.4}}}};
  NamedTensors inputs = DetectionTask().encode_targets(labels, {real_of(dtype)});
  const auto add_input = [&](const std::string& name, const Shape& shape, uint64_t seed) {
    return graph.input(name, (inputs[name] = random_tensor(shape, seed).cast(dtype)).type());
  };
  for (int level = 0; level < 2; ++level) {
    const int side = 16 >> level;
    forward.grid.levels.at(level) = {side, side, 8 << level};
    forward.box_outputs.push_back(
        add_input(fmt::format("boxes{}", level), {1, side, side, 4 * default_reg_max}, 0));
    forward.outputs.push_back(
        add_input(fmt::format("logits{}", level), {1, side, side, weighted_classes}, 1));
  }
  const LossSettings settings{.hyperparameters = {{"cls_pw", power}, {"cls", 1}},
                              .class_counts = {1, 4, 0, 16, 4}};
  const Loss loss = family_head(ultralytics_dialect).add_loss(forward, {4}, settings);
  const Values gradients = grad(loss.total, forward.outputs);
  for (size_t level = 0; level < gradients.size(); ++level)
    graph.output(fmt::format("slopes{}", level), gradients[level]);
  graph.output("terms", loss.terms);
  graph.output("weights", loss.assignment.at("weights"));
  return run_guarded(make_plan(std::move(graph), device), device, inputs);
}

TEST_CASE("cls_pw weights each class's loss by a power of its rarity") {
  // The counts to the power -1/2 have a mean of 9/16. The class without objects gets the mean.
  const Doubles class_weights{16.0 / 9, 8.0 / 9, 1, 4.0 / 9, 8.0 / 9};
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      const NamedTensors plain = loss_with_power(*device, dtype, 0);
      const NamedTensors weighted = loss_with_power(*device, dtype, 0.5);
      double weight_sum = 0;
      for (const double weight : plain.at("weights").to_doubles()) weight_sum += weight;
      REQUIRE(weight_sum > 0);
      const double divisor = std::max(weight_sum, 1.0);
      Doubles terms = plain.at("terms").to_doubles();
      terms[2] = 0;
      for (const char* name : {"slopes0", "slopes1"}) {
        Doubles slopes = plain.at(name).to_doubles();
        const Doubles logits = random_tensor(plain.at(name).shape(), 1).to_doubles();
        for (size_t i = 0; i < slopes.size(); ++i) {
          // The slope of the cross-entropy is the probability minus the target.
          const double target = 1 / (1 + std::exp(-logits[i])) - slopes[i] * divisor;
          terms[2] += class_weights[i % weighted_classes] *
                      (std::log1p(std::exp(logits[i])) - logits[i] * target) / divisor;
          slopes[i] *= class_weights[i % weighted_classes];
        }
        CHECK(relative_error(weighted.at(name).to_doubles(), slopes) < tolerance_of(dtype));
      }
      CHECK(relative_error(weighted.at("terms").to_doubles(), terms) < tolerance_of(dtype));
    }
  }
}

}  // namespace
}  // namespace yoke
