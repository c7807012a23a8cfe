#include "api/research/profile.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/io/log.h"
#include "ops/arithmetic/op.h"
#include "ops/conv/op.h"

namespace yoke {
namespace {

constexpr int repeats = 3;

double bytes_moved(const Plan& plan, const Node& node) {
  const Sharing sharing = node.op.sharing(node.input_types);
  const auto is_in_place = [&](ValueId id) {
    return plan.storage.values[id].buffer == plan.storage.values[node.outputs[0]].buffer;
  };
  size_t bytes = 0;
  if (sharing.views_from_channel >= 0) {
    return is_in_place(node.inputs[0]) ? 0 : 2 * static_cast<double>(node.output_types[0].bytes());
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const size_t size = node.input_types[i].bytes();
    if (sharing.gathers_inputs) {
      bytes += is_in_place(node.inputs[i]) ? 0 : 2 * size;
    } else {
      bytes += node.op.is_effect() && i == 0 ? 2 * size : size;
    }
  }
  for (const TensorType& type : node.output_types) bytes += sharing.gathers_inputs ? 0 : type.bytes();
  return static_cast<double>(bytes);
}

/// Of one node, on zeros.
NodeCost quickest_run(Device& device, const Op& op, const Types& operands) {
  Graph graph;
  Values inputs;
  for (const TensorType& type : operands) inputs.push_back(graph.input(std::to_string(inputs.size()), type));
  graph.output("result", emit(op, inputs));
  Executor executor(device);
  const Program& program = executor.add(make_plan(std::move(graph), device));
  executor.allocate();
  device.fill(executor.arena(), std::byte{0}, executor.arena_bytes());
  Profiler profiler(device);
  std::vector<NodeCost> runs(repeats);
  for (NodeCost& run : runs) run = profiler.median_costs([&] { profiler.run(program); }).at(0);
  return std::ranges::min(runs, {}, &NodeCost::seconds);
}

}  // namespace

std::vector<NodeCost> planned_costs(const Plan& plan) {
  std::vector<NodeCost> costs;
  for (const Node& node : plan.graph.nodes()) {
    costs.push_back({std::string(node.op.name()), node.label, node.describe(), node.is_backward, node.flops(),
                     bytes_moved(plan, node)});
  }
  return costs;
}

void Profiler::run(const Program& program) {
  std::vector<NodeCost> costs = planned_costs(program.plan());
  device_.synchronize();
  for (size_t step = 0; step < costs.size(); ++step) {
    const Stopwatch clock;
    program.run_step(step);
    device_.synchronize();
    costs[step].seconds = clock.seconds();
  }
  costs_.insert(costs_.end(), costs.begin(), costs.end());
}

std::vector<NodeCost> Profiler::median_costs(const std::function<void()>& work) {
  std::array<std::vector<NodeCost>, repeats> runs;
  for (std::vector<NodeCost>& costs : runs) {
    work();
    costs = std::exchange(costs_, {});
  }
  for (size_t node = 0; node < runs[0].size(); ++node) {
    std::array<double, repeats> times{};
    std::ranges::transform(runs, times.begin(), [&](const auto& costs) { return costs.at(node).seconds; });
    std::ranges::sort(times);
    runs[0][node].seconds = times[repeats / 2];
  }
  return runs[0];
}

MachineLimits MachineLimits::measure(Device& device, DType dtype) {
  constexpr int64_t largest_operand = 512 << 20;
  const int64_t width = device.is_host() ? 512 : 4096;
  const NodeCost product =
      quickest_run(device, Conv{}, {{dtype, {8, 48, 48, width}}, {dtype, {width, 1, 1, width}}});
  const int64_t bytes = std::min<int64_t>(largest_operand, static_cast<int64_t>(device.free_bytes() / 4));
  const TensorType large{dtype, {bytes / 1024 / static_cast<int64_t>(size_of(dtype)), 1024}};
  const NodeCost sum = quickest_run(device, Add{}, {large, large});
  return {product.flops / product.seconds, sum.bytes / sum.seconds};
}

std::vector<CostTotal> total_costs(const std::vector<NodeCost>& costs, const MachineLimits& limits,
                                   const std::function<std::string(const NodeCost&)>& name_of) {
  std::vector<CostTotal> totals;
  for (const NodeCost& cost : costs) {
    const std::string name = name_of(cost);
    auto total = std::ranges::find(totals, name, &CostTotal::name);
    if (total == totals.end()) total = totals.insert(total, {name});
    total->nodes += 1;
    total->flops += cost.flops;
    total->bytes += cost.bytes;
    total->seconds += cost.seconds;
    total->least_seconds += limits.least_seconds(cost);
  }
  return totals;
}

std::string layer_of(const std::string& label) {
  return label.empty() ? "input" : label.substr(0, label.find('.', label.find('.') + 1));
}

std::string chrome_trace(const std::vector<NodeCost>& costs) {
  nlohmann::json events = nlohmann::json::array();
  double start = 0;
  for (const NodeCost& cost : costs) {
    const double microseconds = cost.seconds * 1e6;
    events.push_back(
        {{"name", cost.op},
         {"cat", cost.is_backward ? "backward" : "forward"},
         {"ph", "X"},
         {"pid", 0},
         {"tid", 0},
         {"ts", start},
         {"dur", microseconds},
         {"args",
          {{"module", cost.label}, {"node", cost.operands}, {"flops", cost.flops}, {"bytes", cost.bytes}}}});
    start += microseconds;
  }
  return nlohmann::json{{"traceEvents", events}}.dump();
}

}  // namespace yoke
