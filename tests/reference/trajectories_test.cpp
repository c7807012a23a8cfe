#include <cmath>

#include "engine/backends.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

Doubles minus(const HostTensor& a, const HostTensor& b) {
  Doubles values = a.to_doubles();
  std::ranges::transform(values, b.to_doubles(), values.begin(), std::minus<>());
  return values;
}

Hyperparameters hyperparameters_of(const Json& fixture, const Model& model) {
  Hyperparameters hyperparameters(model.dialect());
  hyperparameters.read(NamedText::read(shared_folder() / fixture["hyp_file"]));
  hyperparameters.read({"overrides", fixture["hyp_overrides"].dump()});
  return hyperparameters;
}

void check_groups(const Json& groups, const Model& model) {
  std::map<std::string, std::set<std::string>> ours;
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.is_trained()) {
      ours[entry.role == Role::weight ? "decay"
           : entry.role == Role::gain ? "no_decay"
                                      : "bias"]
          .insert(entry.name);
    }
  }
  CHECK(ours == groups.get<decltype(ours)>());
}

void check_iteration(const Iteration& iteration, const Json& expected) {
  const StepSettings& s = iteration.settings;
  CHECK(iteration.steps == expected["stepped"].get<bool>());
  CHECK(iteration.accumulate == expected["accumulate"].get<int>());
  CHECK(relative_error({s.rates.begin(), s.rates.end()}, {expected["lr"]["decay"], expected["lr"]["no_decay"],
                                                          expected["lr"]["bias"]}) < 1e-12);
  CHECK(s.momentum == doctest::Approx(expected["momentum"].get<double>()).epsilon(1e-12));
  if (iteration.steps) {
    CHECK(s.average_keep == doctest::Approx(expected["ema_decay"].get<double>()).epsilon(1e-12));
  }
}

/// The bounds are on the loss, and on the median error of each entry's change.
void check_trajectory(const std::string& name, DType dtype, double loss_bound, double median_bound) {
  INFO(name, " in ", name_of(dtype));
  const Json fixture = read_json(shared_folder() / "reference/trajectories" / (name + ".json"));
  const NamedTensors input = Safetensors::read(shared_folder() / "reference" / fixture["input"]).tensors;
  const Model model(ModelFile(NamedText::read(shared_folder() / fixture["model"]), fixture["nc"].get<int>()),
                    dtype);
  check_groups(fixture["groups"], model);

  const Hyperparameters hyperparameters = hyperparameters_of(fixture, model);
  Dialect dialect = model.dialect();
  if (name.ends_with("short")) dialect.shortest_warmup = 0;
  Schedule schedule(hyperparameters, dialect,
                    {fixture["epochs"], fixture["batches_per_epoch"], fixture["batch_size"],
                     fixture["nominal_batch_size"]});
  CHECK(schedule.warmup_iterations() == fixture["warmup_iterations"].get<int>());

  Workload workload;
  workload.training = {{{3, 128, 128}}, [](int /*images*/) { return 8; }};
  workload.loss = hyperparameters.loss(model, 128);
  workload.weight_decay = schedule.weight_decay();
  const StateDict start = formula_weights(model, fixture["seed"]);
  // Filter gradients round by the number of threads, and twelve steps amplify that enough to change SimOTA's
  // matches. So the test does not take that number from the machine.
  static const std::unique_ptr<Device> two_threads = open_cpu(2);
  Device& device = dtype == DType::f64 || test_device().is_host() ? *two_threads : test_device();
  Runner runner(model, device, plan_run(model, workload, device, {}), start);

  for (const Json& expected : fixture["iterations"]) {
    const std::string batch = expected["batch"].dump();
    if (batch == "0") runner.discard_gradient();
    const Iteration iteration = schedule.next();
    check_iteration(iteration, expected);
    const LossParts loss =
        runner.add_gradient(batch_of(input.at("images." + batch), input.at("targets." + batch)))();
    CHECK(std::abs(3 * (loss[0] + loss[1] + loss[2]) / expected["total"].get<double>() - 1) < loss_bound);
    if (iteration.steps) runner.step(iteration.settings);
  }

  for (const auto& [which, state] :
       {std::pair{"model", runner.weights()}, {"ema", fetch_all(runner.averaged_weights())}}) {
    Doubles errors;
    for (const auto& [key, digests] : fixture["final"].items()) {
      errors.push_back(digest_error(key, minus(state.at(key), start.at(key)), digests[which], 1e-9));
    }
    CHECK(median(errors) < median_bound);
    if (dtype == DType::f64) CHECK(std::ranges::max(errors) < 1e-6);
  }
}

TEST_CASE("twelve iterations match upstream's in float32") {
  check_trajectory("yolov5n-stock", DType::f32, 1e-4, 1e-3);
  check_trajectory("yolov5n-short", DType::f32, 1e-4, 1e-3);
  check_trajectory("yolov7-tiny-stock", DType::f32, 5e-3, 3e-2);
  check_trajectory("yolov7-tiny-short", DType::f32, 1e-3, 3e-2);
}

TEST_CASE("twelve iterations match upstream's in float64") {
  for (const char* name : {"yolov5n-stock", "yolov5n-short", "yolov7-tiny-stock", "yolov7-tiny-short"}) {
    check_trajectory(name, DType::f64, 1e-8, 1e-7);
  }
}

}  // namespace
}  // namespace yoke
