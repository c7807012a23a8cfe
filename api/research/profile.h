// Where a step's time goes, and how far that is from what the machine can do.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/executor.h"

namespace yoke {

struct NodeCost {
  std::string op, label, operands;
  bool is_backward = false;
  /// Bytes count each operand once, unless it is not touched.
  double flops = 0, bytes = 0, seconds = 0;
};

/// Each node's cost, in the plan's order and without times.
std::vector<NodeCost> planned_costs(const Plan& plan);

/// Times programs node by node, waiting for each.
class Profiler {
 public:
  explicit Profiler(Device& device) : device_(device) {}

  void run(const Program& program);
  /// Repeats `work`, which calls `run`, and gives each node's median time.
  std::vector<NodeCost> median_costs(const std::function<void()>& work);

 private:
  Device& device_;
  std::vector<NodeCost> costs_;
};

/// What the device sustains in a large matrix product, and in adding two tensors too large for its caches.
struct MachineLimits {
  double flops_per_second, bytes_per_second;

  static MachineLimits measure(Device& device, DType dtype);
  double least_seconds(const NodeCost& cost) const {
    return std::max(cost.flops / flops_per_second, cost.bytes / bytes_per_second);
  }
};

struct CostTotal {
  std::string name;
  int nodes = 0;
  double flops = 0, bytes = 0, seconds = 0;
  /// The time that these nodes would take at the machine's limits.
  double least_seconds = 0;
};

/// Adds up the nodes for which `name_of` gives the same name, in order of first appearance.
std::vector<CostTotal> total_costs(const std::vector<NodeCost>& costs, const MachineLimits& limits,
                                   const std::function<std::string(const NodeCost&)>& name_of);

/// Of a label such as "model.4.cv1", the top-level layer: "model.4".
std::string layer_of(const std::string& label);

/// The nodes end to end, in Chrome's trace event format.
std::string chrome_trace(const std::vector<NodeCost>& costs);

}  // namespace yoke
