#include "api/research/gradcheck.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/backends.h"
#include "ops/arithmetic/op.h"

namespace yoke {
namespace {

using Doubles = std::vector<double>;

const Shape checked_map{2, 12, 8, 64};
const std::string gradient_of = "gradient of ";

double dot(const Doubles& a, const Doubles& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double norm(const Doubles& values) {
  return std::sqrt(dot(values, values));
}

/// A subject with values for its sources, ready to run. It outputs the "result" and, weighted by "seed", the
/// gradients.
class Trial {
 public:
  Trial(const Subject& subject, Device& device, const TensorType& map, bool differentiates = true)
      : executor_(device) {
    Graph graph;
    const Subject::Use use = subject.build(graph, map);
    Values wanted;
    for (const auto& [name, id] : graph.sources()) {
      const TensorType& type = graph.values()[id].type;
      const auto given = use.given.find(name);
      // Every precision gets the same numbers, as far as it can hold them.
      values_[name] =
          (given != use.given.end() ? given->second : noise(name, {DType::f32, type.shape})).cast(type.dtype);
      if (graph.values()[id].source == ValueInfo::Source::state)
        state_.emplace(name, DeviceTensor(device, type));
      if (std::ranges::count(use.constants, name) == 0) wanted.push_back({&graph, id});
    }
    graph.output("result", use.result);
    if (differentiates) {
      values_["seed"] = noise("seed", use.result.type());
      const Values gradients = grad(use.result, wanted, graph.input("seed", use.result.type()));
      for (size_t i = 0; i < wanted.size(); ++i) {
        const std::string& name = varied_.emplace_back(graph.values()[wanted[i].id].name);
        if (gradients[i]) graph.output(gradient_of + name, gradients[i]);
      }
    }
    program_ = &executor_.add(make_plan(std::move(graph), device), state_);
    executor_.allocate();
  }

  const Program& program() const { return *program_; }
  const std::vector<std::string>& varied() const { return varied_; }
  HostTensor& value(const std::string& name) { return values_.at(name); }

  void upload() const {
    for (const auto& [name, tensor] : values_) {
      state_.contains(name) ? state_.at(name).upload(tensor) : program_->upload(name, tensor.bytes());
    }
  }

  /// A gradient that no rule gave is zero.
  std::map<std::string, Doubles> run() const {
    upload();
    program_->run();
    std::map<std::string, Doubles> outputs;
    for (const std::string& name : varied_)
      outputs[gradient_of + name].resize(values_.at(name).type().elements());
    for (const auto& [name, id] : program_->plan().graph.outputs())
      outputs[name] = program_->download(name).to_doubles();
    return outputs;
  }

 private:
  Executor executor_;
  const Program* program_;
  NamedTensors values_;
  Bindings state_;
  std::vector<std::string> varied_;
};

/// Errors in a gradient that should vanish, such as that of a bias before a batch norm, are measured against
/// a fraction of the largest.
double largest_gradient(const std::map<std::string, Doubles>& outputs) {
  double largest = 1e-30;
  for (const auto& [name, values] : outputs) {
    if (name.starts_with(gradient_of)) largest = std::max(largest, norm(values));
  }
  return largest;
}

double tolerance_of(DType dtype) {
  // Wide, since rounding can change a pooling winner or the side of a kink. A mistake is wider still.
  return dtype == DType::bf16 ? 0.2 : dtype == DType::f16 ? 0.08 : 1e-3;
}

}  // namespace

std::vector<Discrepancy> check_finite_differences(const Subject& subject) {
  constexpr double step = 1e-7;
  const std::unique_ptr<Device> cpu = open_cpu();
  Trial exact(subject, *cpu, {DType::f64, checked_map});
  Trial probe(subject, *cpu, {DType::f64, checked_map}, false);
  const auto outputs = exact.run();
  const Doubles seed = exact.value("seed").to_doubles();
  std::vector<Discrepancy> found;
  for (const std::string& name : exact.varied()) {
    const Doubles& gradient = outputs.at(gradient_of + name);
    const std::span<const double> start = exact.value(name).as<double>();
    const std::span<double> moved = probe.value(name).as<double>();
    // A mistake in any element shows along a random direction. The median of three leaves out a crossed kink.
    std::array<double, 3> errors{};
    for (size_t attempt = 0; attempt < errors.size(); ++attempt) {
      const Doubles direction =
          noise(fmt::format("direction {}", attempt), exact.value(name).type()).to_doubles();
      const auto result_at = [&](double distance) {
        for (size_t i = 0; i < moved.size(); ++i) moved[i] = start[i] + distance * direction[i];
        return probe.run().at("result");
      };
      Doubles change = result_at(step);
      std::ranges::transform(change, result_at(-step), change.begin(), std::minus<>());
      const double slope = dot(change, seed) / (2 * step);
      const double error = std::abs(slope - dot(gradient, direction)) /
                           std::max({norm(gradient), std::abs(slope), 1e-2 * largest_gradient(outputs)});
      errors[attempt] = std::isnan(error) ? INFINITY : error;
    }
    std::ranges::copy(start, moved.begin());
    std::ranges::sort(errors);
    found.push_back({gradient_of + name, errors[1], 1e-5});
  }
  return found;
}

std::vector<Discrepancy> check_back_end(const Subject& subject, Device& device, DType dtype) {
  const std::unique_ptr<Device> cpu = open_cpu();
  Trial tried(subject, device, {dtype, checked_map});
  Trial exact(subject, *cpu, {DType::f64, checked_map});
  for (const std::string& name : exact.varied()) {
    if (tried.value(name).shape() == exact.value(name).shape())
      exact.value(name) = tried.value(name).cast(DType::f64);
  }
  const auto expected = exact.run();
  std::vector<Discrepancy> found;
  for (auto [name, values] : tried.run()) {
    // In 16 bits, a filter may have more channels, which stay zero.
    if (values.size() != expected.at(name).size()) continue;
    std::ranges::transform(values, expected.at(name), values.begin(), std::minus<>());
    const double least = name == "result" ? 1e-30 : 0.1 * largest_gradient(expected);
    const double error = norm(values) / std::max(norm(expected.at(name)), least);
    found.push_back({name, std::isnan(error) ? INFINITY : error, tolerance_of(dtype)});
  }
  return found;
}

std::vector<NodeCost> time_subject(const Subject& subject, Device& device, const TensorType& map) {
  const Trial trial(subject, device, map);
  Profiler profiler(device);
  return profiler.median_costs([&] {
    trial.upload();
    profiler.run(trial.program());
  });
}

}  // namespace yoke
