#include "train/step/self_check.h"

#include <cmath>

#include "data/random_batch.h"
#include "engine/backends.h"
#include "engine/io/choice_cache.h"
#include "engine/io/log.h"
#include "tasks/detect/check_models.h"
#include "tasks/random_labels.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

/// The boxes lie apart and hold fewer than ten points each, so rounding cannot change their assignment.
Batch check_batch() {
  Batch batch = random_batch({2, 64, 64}, 2, 0, 0);
  const std::vector<Label> first{{0, 0.24F, 0.27F, 0.29F, 0.27F}, {1, 0.73F, 0.76F, 0.28F, 0.31F}};
  const std::vector<Label> second{{1, 0.77F, 0.23F, 0.30F, 0.28F}, {0, 0.26F, 0.72F, 0.27F, 0.29F}};
  batch.labels = {Instances::of(first), Instances::of(second)};
  return batch;
}

struct Step {
  double loss;
  std::vector<double> gradient;
};

Step run_step(const CheckModel& subject, Device& device, DType dtype) {
  const Model model(subject.file, dtype);
  const Batch batch = with_random_labels(check_batch(), subject.file);
  Workload workload;
  workload.training = {{batch.shape}, [&](int images) { return images * std::ssize(batch.labels[0]); }};
  workload.loss = subject.loss;
  Runner runner(model, device, plan_run(model, workload, device, {}),
                initial_state(model.layout().entries(), 0));
  // In float16, steps that change nothing bring the loss scale down until the gradient is finite.
  for (int64_t dropped = -1; dtype == DType::f16 && dropped < runner.dropped_steps() && dropped < 20;) {
    dropped = runner.dropped_steps();
    runner.add_gradient(batch);
    runner.step({});
  }
  const LossTerms loss = runner.add_gradient(batch)();
  Step step{total_of(loss), {}};
  const double scale = runner.loss_scale();
  for (const auto& [name, tensor] : runner.gradient()) {
    for (const double value : tensor.to_doubles()) step.gradient.push_back(value / scale);
  }
  return step;
}

double relative_distance(const std::vector<double>& actual, const std::vector<double>& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  // Unlike NaN, infinity survives taking a maximum.
  return std::isnan(error) ? INFINITY : std::sqrt(error / size);
}

std::string verdict_key(DType dtype) {
  return fmt::format("a training step in {}", name_of(dtype));
}

CheckResult known_or_new_verdict(Device& device, DType dtype) {
  if (const auto known = device.verdicts()->find(verdict_key(dtype))) return static_cast<CheckResult>(*known);
  say("Checking {} on {} against the CPU, once for this card, driver and cuDNN.", name_of(dtype),
      device.name());
  const PrecisionCheck check = check_precision(device, dtype);
  if (!check.failure.empty()) say("Warning: {}.", check.failure);
  return check.result;
}

}  // namespace

bool StepErrors::are_within_rounding(DType dtype) const {
  // The gradient's bounds are wider, because rounding can change a pooling winner.
  if (dtype == DType::bf16) return loss < 5e-3 && gradient < 0.15;
  if (dtype == DType::f16) return loss < 1e-3 && gradient < 0.05;
  return loss < 1e-5 && gradient < 1e-3;
}

StepErrors compare_step(Device& device, DType dtype) {
  const std::unique_ptr<Device> cpu = open_cpu(1);
  StepErrors worst;
  for (const CheckModel& subject : check_models()) {
    const Step expected = run_step(subject, *cpu, DType::f64);
    const Step actual = run_step(subject, device, dtype);
    worst.loss = std::max(worst.loss, relative_distance({actual.loss}, {expected.loss}));
    worst.gradient = std::max(worst.gradient, relative_distance(actual.gradient, expected.gradient));
  }
  return worst;
}

PrecisionCheck check_precision(Device& device, DType dtype) {
  PrecisionCheck check{CheckResult::passes};
  try {
    check.errors = compare_step(device, dtype);
    if (!check.errors.are_within_rounding(dtype)) check.result = CheckResult::is_wrong;
  } catch (const std::runtime_error& error) {
    // The cause may pass, as when another program has filled the card, so this is not remembered.
    return {CheckResult::fails_to_run, {}, error.what()};
  }
  if (ChoiceCache* verdicts = device.verdicts())
    verdicts->remember(verdict_key(dtype), static_cast<size_t>(check.result));
  return check;
}

DType choose_precision(std::optional<DType> requested, Backend& backend) {
  const DType wanted = requested.value_or(backend.fastest_dtype());
  require(backend.computes_in(wanted),
          "--precision: {} cannot compute in that; leave the flag out, or use fp32", backend.name());
  auto* device = dynamic_cast<Device*>(&backend);
  if (device == nullptr || device->verdicts() == nullptr) return wanted;
  for (DType dtype = wanted;; dtype = dtype == DType::bf16 ? DType::f16 : DType::f32) {
    const CheckResult result = known_or_new_verdict(*device, dtype);
    if (result == CheckResult::passes) return dtype;
    const std::string finding =
        fmt::format("on {}, {} {}", device->name(), verdict_key(dtype), describe(result));
    require(!requested, "--precision: {}; choose another, and report what `yoke doctor --json` prints",
            finding);
    require(dtype != DType::f32, "{}; use --device cpu, and report what `yoke doctor --json` prints",
            finding);
    say("Warning: {}, so that precision is not used. Please report what `yoke doctor --json` prints.",
        finding);
  }
}

}  // namespace yoke
