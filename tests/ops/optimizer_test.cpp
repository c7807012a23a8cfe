#include <algorithm>
#include <cmath>

#include "ops/arithmetic/op.h"
#include "ops/optimizer/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

constexpr int64_t width = 16;
constexpr int64_t trained_rows = 6;
const Doubles settings{0.1, 0.2, 0.3, 0.9, 0.75};
const OptimizerStep sgd{{2, 3, trained_rows}, {0.01, 0, 0}, 5, 2};

/// Weights, average, gradient, velocity and scaler.
using State = std::array<Doubles, 5>;

State random_state(double loss_scale) {
  const auto rows = [](int64_t count, int seed) { return random_tensor({count, width}, seed).to_doubles(); };
  State state{rows(8, 0), rows(8, 1), rows(trained_rows, 2), rows(trained_rows, 3),
              Doubles{loss_scale, 0, 0, 0}};
  for (double& g : state[2]) g *= loss_scale;
  return state;
}

State run_step(Device& device, DType dtype, State state, const OptimizerStep& step = sgd) {
  Graph graph;
  Bindings bound;
  const auto hold = [&](const Doubles& values, DType held, const Shape& shape) {
    const std::string name = std::to_string(bound.size());
    bound.emplace(name, DeviceTensor(device, {held, shape}))
        .first->second.upload(HostTensor({held, shape}, values));
    return graph.state(name, {held, shape});
  };
  const DType real = real_of(dtype);
  Values operands;
  for (size_t i = 0; i < 4; ++i) {
    operands.push_back(hold(state.at(i), real, {std::ssize(state.at(i)) / width, width}));
  }
  const Value scaler = hold(state[4], real, {4});
  operands.insert(operands.end(),
                  {hold(settings, real, {5}), emit(SumRows{}, {operands[2], operands[2]}), scaler});
  if (dtype != real) operands.push_back(hold(Doubles(2 * width), dtype, {2, width}));
  graph.add(step, operands);
  run_guarded(make_plan(std::move(graph), device), device, {}, bound);

  for (size_t i = 0; i < state.size(); ++i) state.at(i) = bound.at(std::to_string(i)).download().to_doubles();
  if (dtype != real) {
    const Doubles rounded =
        HostTensor({dtype, {2 * width}}, std::span(state[0]).first(2 * width)).to_doubles();
    CHECK(bound.at("6").download().to_doubles() == rounded);
  }
  return state;
}

TEST_CASE("optimizer_step unscales, clips, steps, averages and clears") {
  State expected = random_state(1);
  auto& [w, average, g, v, scaler] = expected;
  double norm = 0;
  for (const double value : g) norm = std::hypot(norm, value);
  REQUIRE(norm > sgd.max_norm);
  for (size_t i = 0; i < g.size(); ++i) {
    const size_t group = i < 2 * width ? 0 : i < 3 * width ? 1 : 2;
    const double step = std::exchange(g[i], 0) * sgd.max_norm / (norm + 1e-6) + sgd.decay.at(group) * w[i];
    v[i] = 0.9 * v[i] + step;
    w[i] -= settings[group] * (step + 0.9 * v[i]);
  }
  for (size_t i = 0; i < w.size(); ++i) average[i] = 0.75 * average[i] + 0.25 * w[i];
  scaler = {64, 1, 0, 1};

  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      const State actual = run_step(*device, dtype, random_state(64));
      for (size_t i = 0; i < actual.size(); ++i) {
        CHECK(relative_error(actual.at(i), expected.at(i)) < tolerance_of(real_of(dtype)));
      }
      CHECK(run_step(*device, dtype, actual)[4] == Doubles{128, 2, 0, 2});
    }
  }
}

TEST_CASE("Adam, AdamW and RMSProp follow their definitions") {
  for (const Optimizer method : {Optimizer::adam, Optimizer::adamw, Optimizer::rmsprop}) {
    State before = random_state(1);
    const size_t count = before[2].size();
    for (size_t i = 0; i < count; ++i) before[3].push_back(static_cast<double>(i % 7) / 8);
    before[4][OptimizerStep::taken_steps] = 2;
    State expected = before;
    for (size_t i = 0; i < count; ++i) {
      const double rate = settings[i < 2 * width ? 0 : i < 3 * width ? 1 : 2];
      const double decay = i < 2 * width ? 0.01 : 0;
      double &w = expected[0][i], &v = expected[3][i], &square = expected[3][count + i];
      const double g = before[2][i] + (method == Optimizer::adamw ? 0 : decay * w);
      if (method == Optimizer::adamw) w *= 1 - rate * decay;
      square = std::lerp(square, g * g, method == Optimizer::rmsprop ? 0.01 : 0.001);
      v = 0.9 * v + (method == Optimizer::rmsprop ? g / (std::sqrt(square) + 1e-8) : 0.1 * g);
      w -= method == Optimizer::rmsprop
               ? rate * v
               : rate / (1 - std::pow(0.9, 3)) * v / (std::sqrt(square / (1 - std::pow(0.999, 3))) + 1e-8);
    }
    for (Device* device : test_devices()) {
      for (const DType dtype : dtypes_of(*device)) {
        const State actual = run_step(*device, dtype, before, {sgd.group_ends, sgd.decay, 0, 0, method});
        for (const size_t i : {0, 3})
          CHECK(relative_error(actual.at(i), expected.at(i)) < tolerance_of(real_of(dtype)));
      }
    }
  }
}

/// What is subtracted from a weight, over the rate, at a step that is counted from 1. `v` is already updated.
double variant_direction(Optimizer method, int step, double g, double v, double& square) {
  const double first = v / (1 - std::pow(0.9, step));
  if (method == Optimizer::adamax) {
    square = std::max(0.999 * square, std::abs(g) + 1e-8);
    return first / square;
  }
  square = std::lerp(square, g * g, 0.001);
  const double correction = 1 - std::pow(0.999, step);
  if (method == Optimizer::radam) {
    const double length = 1999 - 2 * step * std::pow(0.999, step) / correction;
    if (length <= 5) return first;
    const double rectifier = std::sqrt((length - 4) * (length - 2) * 1999 / (1995 * 1997 * length));
    return first * rectifier * std::sqrt(correction) / (std::sqrt(square) + 1e-8);
  }
  const auto momentum_at = [](int at) { return 0.9 * (1 - 0.5 * std::pow(0.96, 0.004 * at)); };
  double product = 1;
  for (int at = 1; at <= step; ++at) product *= momentum_at(at);
  const double next = momentum_at(step + 1);
  return (next * v / (1 - product * next) + (1 - momentum_at(step)) * g / (1 - product)) /
         (std::sqrt(square / correction) + 1e-8);
}

TEST_CASE("Adamax, NAdam and RAdam follow their definitions, early in a run and later") {
  for (const Optimizer method : {Optimizer::adamax, Optimizer::nadam, Optimizer::radam}) {
    for (const int step : {3, 200}) {
      State before = random_state(1);
      const size_t count = before[2].size();
      for (size_t i = 0; i < count; ++i) before[3].push_back(static_cast<double>(i % 7) / 8);
      before[4][OptimizerStep::taken_steps] = step - 1;
      State expected = before;
      for (size_t i = 0; i < count; ++i) {
        double &w = expected[0][i], &v = expected[3][i];
        const double g = before[2][i] + (i < 2 * width ? 0.01 : 0) * w;
        v = std::lerp(v, g, 0.1);
        w -= settings[i < 2 * width   ? 0
                      : i < 3 * width ? 1
                                      : 2] *
             variant_direction(method, step, g, v, expected[3][count + i]);
      }
      for (Device* device : test_devices()) {
        for (const DType dtype : dtypes_of(*device)) {
          const State actual = run_step(*device, dtype, before, {sgd.group_ends, sgd.decay, 0, 0, method});
          for (const size_t i : {0, 3})
            CHECK(relative_error(actual.at(i), expected.at(i)) < tolerance_of(real_of(dtype)));
        }
      }
    }
  }
}

TEST_CASE("optimizer_step drops a gradient that is not finite, and halves the loss scale") {
  for (const double overflow : {INFINITY, NAN}) {
    State before = random_state(64);
    before[2][17] = overflow;
    const State after = run_step(test_device(), test_device().fastest_dtype(), before);
    CHECK(after[0] == before[0]);
    CHECK(after[2] == Doubles(trained_rows * width));
    CHECK(after[3] == before[3]);
    CHECK(after[4] == Doubles{32, 0, 1, 0});
  }
}

/// The state that an effect leaves, from zeros, after it has been given `x` twice.
Doubles after_effect(Device& device, const Op& effect, const TensorType& state_type, const HostTensor& x) {
  const DeviceTensor state(device, state_type);
  Graph graph;
  const Values operands{graph.state("state", state_type), graph.input("x", x.type())};
  graph.add(effect, operands);
  graph.add(effect, operands);
  run_guarded(make_plan(std::move(graph), device), device, {{"x", x}}, {{"state", state}});
  return state.download().to_doubles();
}

TEST_CASE("accumulate_many") {
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      Graph graph;
      Values operands;
      NamedTensors inputs;
      Bindings totals;
      for (const int64_t size : {1, 2048, 255, 5000, 7}) {
        const std::string name = std::to_string(size);
        const HostTensor start = random_tensor({size}, 1).cast(real_of(dtype));
        totals.emplace("total " + name, DeviceTensor(*device, start.type())).first->second.upload(start);
        inputs[name] = random_tensor({size}, 2).cast(size % 2 == 0 ? dtype : real_of(dtype));
        operands.push_back(graph.state("total " + name, start.type()));
        operands.push_back(graph.input(name, inputs[name].type()));
      }
      graph.add(AccumulateMany{4}, operands);
      run_guarded(make_plan(std::move(graph), *device), *device, inputs, totals);
      for (const auto& [name, x] : inputs) {
        Doubles expected = random_tensor(x.shape(), 1).to_doubles();
        std::ranges::transform(expected, x.to_doubles(), expected.begin(),
                               [](double a, double b) { return a + 4 * b; });
        CHECK(totals.at("total " + name).download().to_doubles() == expected);
      }
    }
  }
}

TEST_CASE("blend and cast_weights") {
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      for (const Shape& shape : {Shape{7}, Shape{5, 3, 3, 3}, Shape{4, 1, 1, 16}}) {
        const HostTensor x = random_tensor(shape, 0);
        Doubles expected = x.to_doubles();
        for (double& value : expected) value *= 0.5 * 4 + 4;
        CHECK(after_effect(*device, Blend{0.5, 4}, {real_of(dtype), shape}, x.cast(dtype)) == expected);
      }
      const HostTensor weights = random_tensor({3, width}, 0).cast(real_of(dtype));
      Doubles first_rows = weights.to_doubles();
      first_rows.resize(2 * width);
      CHECK(after_effect(*device, CastWeights{}, {dtype, {2, width}}, weights) == first_rows);
    }
  }
}

}  // namespace
}  // namespace yoke
