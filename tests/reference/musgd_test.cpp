#include "train/step/musgd.h"

#include <cmath>

#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"
#include "train/step/graphs.h"

namespace yoke {
namespace {

/// The toy network, held as a model's state is. With `pads`, filters have channels of zeros, as in 16 bits.
StateLayout toy_layout(const Json& fixture, bool pads) {
  std::vector<StateEntry> entries;
  for (const auto& [name, sizes] : fixture["shapes"].items()) {
    const auto shape = sizes.get<std::vector<int64_t>>();
    if (shape.size() == 1) {
      entries.push_back({name, name.ends_with("bias") ? Role::bias : Role::gain, {shape[0]}, {shape[0]}, {}});
      continue;
    }
    const int64_t kernel = shape.size() == 4 ? shape[2] : 1;
    const int64_t multiple = pads ? 8 : 1;
    entries.push_back({name,
                       Role::weight,
                       {shape.begin(), shape.end()},
                       {round_up(shape[0], multiple), kernel, kernel, round_up(shape[1], multiple)},
                       {}});
  }
  return StateLayout(std::move(entries));
}

StateDict toy_state(const StateLayout& layout,
                    const std::function<double(const std::string&, size_t)>& value) {
  StateDict state;
  for (const StateEntry& entry : layout.entries()) {
    Doubles values(elements_of(entry.shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = value(entry.name, i);
    state[entry.name] = HostTensor({DType::f64, entry.shape}, values);
  }
  return state;
}

void check_musgd_steps(const Json& fixture, Device& device, DType dtype, bool pads) {
  const StateLayout layout = toy_layout(fixture, pads);
  const UpdateRule rule{.method = Optimizer::musgd, .weight_decay = 0.0005, .head_prefix = "model.2."};
  const Graph graph = update_graph(layout, dtype, rule);
  Bindings bound;
  for (const auto& [name, id] : graph.sources()) {
    if (name != "settings")
      bound.emplace(name, DeviceTensor(device, graph.values()[id].type)).first->second.clear();
  }
  const auto upload = [&](const std::string& name, const Doubles& values) {
    bound.at(name).upload(HostTensor(bound.at(name).type(), values));
  };
  const double loss_scale = dtype == DType::f16 ? 1024 : 1;
  upload(state_names::scaler, {loss_scale, 0, 0, 0});
  upload(state_names::rate_boosts, rate_boosts(layout, rule.head_prefix));
  // The file prints float32 values with nine digits.
  const auto initial = [&](const std::string& name, size_t i) {
    return fixture["initial"][name][i].get<float>();
  };
  layout.load(toy_state(layout, initial), bound.at(state_names::weights));

  for (int number = 0; const Json& step : fixture["steps"]) {
    const auto gradient = [&](const std::string& name, size_t i) {
      return loss_scale * stream_value(hash_name(fmt::format("grad{}/{}", number, name)), i) / 16;
    };
    layout.load(toy_state(layout, gradient), bound.at(state_names::gradient));
    const double rate = step["lr"];
    const Doubles settings{rate, rate, rate, step["momentum"].get<double>(), 0};
    evaluate(graph, device, {{"settings", HostTensor({real_of(dtype), {5}}, settings)}}, bound);
    for (const auto& [name, tensor] : fetch_all(layout.save(bound.at(state_names::weights)))) {
      const Doubles actual = tensor.to_doubles();
      double error = 0;
      double change = 0;
      for (size_t i = 0; i < actual.size(); ++i) {
        const double expected = step["after"][name][i];
        error = std::hypot(error, actual[i] - expected);
        change = std::hypot(change, expected - initial(name, i));
      }
      INFO(device.name(), " ", name_of(dtype), ", step ", number, ", ", name);
      CHECK(error / change < (dtype == DType::f64 ? 1e-8 : dtype == DType::f32 ? 5e-4 : 5e-2));
    }
    ++number;
  }
}

TEST_CASE("three steps of MuSGD are those of Ultralytics") {
  const Json fixture = read_json(shared_folder() / "reference/ultralytics-8.4.190/musgd.json");
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      for (const bool pads : {false, true}) check_musgd_steps(fixture, *device, dtype, pads);
    }
  }
}

}  // namespace
}  // namespace yoke
