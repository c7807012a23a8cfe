#include <cmath>

#include "engine/backends.h"
#include "ops/sim_ota/op.h"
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
  Hyperparameters hyperparameters(model.dialect(), model.head());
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
    CHECK(s.ema_decay == doctest::Approx(expected["ema_decay"].get<double>()).epsilon(1e-12));
  }
}

/// SimOTA's matches in each iteration of the float64 run, which the float32 runs then use.
///
/// Rounding differs by processor and thread count, and the steps amplify it until a near tie between two
/// candidates falls the other way. One such match moves yolov7-tiny's eleventh loss by 1.5%.
struct SharedMatches {
  std::vector<HostTensor> by_iteration;
  /// Negative while a GPU warms up.
  int iteration = -1;
  /// Of the current float32 run: how many matches it was given, and how many of those it would not have
  /// chosen.
  int given = 0, differing = 0;

  void intercept(Plan& plan, Device& device, DType dtype) {
    iteration = -1;
    given = differing = 0;
    for (size_t step = 0; step < plan.kernels.size(); ++step) {
      if (!plan.graph.nodes()[step].op.is<SimOta>()) continue;
      plan.kernels[step].run = [this, &device, dtype,
                                assign = plan.kernels[step].run](const Operands& operands) {
        assign(operands);
        if (iteration >= 0) exchange(operands.outputs[0], device, dtype);
      };
    }
  }

  void exchange(const TensorView& matches, Device& device, DType dtype) {
    HostTensor own(matches.type);
    device.download(own.bytes(), matches.data);
    if (dtype == DType::f64) return by_iteration.push_back(own);
    const std::span<const int> ours = own.as<int>();
    const std::span<const int> wanted = by_iteration.at(iteration).as<int>();
    for (size_t at = 0; at < wanted.size(); at += 2) {
      given += wanted[at] >= 0 ? 1 : 0;
      differing += ours[at] != wanted[at] || ours[at + 1] != wanted[at + 1] ? 1 : 0;
    }
    device.upload(matches.data, std::as_bytes(wanted));
  }
};

/// The bounds are on the loss, and on the median error of each entry's change.
void check_trajectory(const std::string& name, Device& device, DType dtype, SharedMatches& matches,
                      double loss_bound, double median_bound) {
  INFO(name, " on ", device.name(), " in ", name_of(dtype));
  const Json fixture = read_json(shared_folder() / "reference/trajectories" / (name + ".json"));
  const NamedTensors input = Safetensors::read(shared_folder() / "reference" / fixture["input"]).tensors;
  const Model model(ModelFile(NamedText::read(shared_folder() / fixture["model"]), fixture["nc"].get<int>()),
                    dtype);
  check_groups(fixture["groups"], model);

  const Hyperparameters hyperparameters = hyperparameters_of(fixture, model);
  Recipe recipe = recipe_of(model.dialect());
  if (name.ends_with("short")) recipe.shortest_warmup = 0;
  Schedule schedule(hyperparameters, recipe,
                    {fixture["epochs"], fixture["batches_per_epoch"], fixture["batch_size"],
                     fixture["nominal_batch_size"]});
  CHECK(schedule.warmup_iterations() == fixture["warmup_iterations"].get<int>());

  Workload workload;
  workload.training = {{{3, 128, 128}}, [](int /*images*/) { return 8; }};
  workload.loss = {hyperparameters.head, 128};
  workload.weight_decay = schedule.weight_decay();
  const StateDict start = formula_weights(model, fixture["seed"]);
  RunPlan plan = plan_run(model, workload, device, {});
  matches.intercept(plan.sizes.at(0).plans.begin()->second, device, dtype);
  Runner runner(model, device, std::move(plan), start, false);

  for (const Json& expected : fixture["iterations"]) {
    ++matches.iteration;
    const std::string batch = expected["batch"].dump();
    if (batch == "0") runner.discard_gradient();
    const Iteration iteration = schedule.next();
    check_iteration(iteration, expected);
    const LossTerms loss =
        runner.add_gradient(batch_of(input.at("images." + batch), input.at("targets." + batch)))();
    CHECK(std::abs(3 * total_of(loss) / expected["total"].get<double>() - 1) < loss_bound);
    if (iteration.steps) runner.step(iteration.settings);
  }

  for (const auto& [which, state] :
       {std::pair{"model", runner.weights()}, {"ema", fetch_all(runner.ema_weights())}}) {
    Doubles errors;
    for (const auto& [key, digests] : fixture["final"].items()) {
      errors.push_back(digest_error(key, minus(state.at(key), start.at(key)), digests[which], 1e-9));
    }
    CHECK(median(errors) < median_bound);
    if (dtype == DType::f64) CHECK(std::ranges::max(errors) < 1e-6);
  }
}

TEST_CASE("twelve iterations match upstream's in float64 and float32") {
  struct Case {
    const char* name;
    double loss_bound, median_bound;
  };
  // Filter gradients round by the number of threads, so one that few machines have is tried too.
  const std::unique_ptr<Device> many_threads = open_cpu(12);
  for (const Case& test : {Case{"yolov5n-stock", 1e-4, 1e-3}, Case{"yolov5n-short", 1e-4, 1e-3},
                           Case{"yolov7-tiny-stock", 5e-3, 3e-2}, Case{"yolov7-tiny-short", 1e-3, 3e-2}}) {
    SharedMatches matches;
    check_trajectory(test.name, cpu(), DType::f64, matches, 1e-8, 1e-7);
    const bool uses_sim_ota = !matches.by_iteration.empty();
    std::vector<Device*> devices = test_devices();
    devices.push_back(many_threads.get());
    // Without SimOTA, rounding is far from the bounds, and one device is enough.
    if (!uses_sim_ota) devices.resize(1);
    for (Device* device : devices) {
      check_trajectory(test.name, *device, DType::f32, matches, test.loss_bound, test.median_bound);
      if (uses_sim_ota) CHECK(matches.differing < matches.given / 20);
    }
  }
}

}  // namespace
}  // namespace yoke
