// Planning: chooses a kernel for each node and a place in one arena for each value, before anything runs.
//
//     const Plan plan = make_plan(std::move(graph), device, {.arena_limit = budget});
//     if (plan.arena_bytes > budget) ...  // it does not fit, even with all the recomputation that helps
#pragma once

#include <limits>
#include <vector>

#include "engine/storage.h"

namespace yoke {

constexpr size_t no_limit = std::numeric_limits<size_t>::max();

/// The fraction of a training step's FLOPs that a CPU recomputes even when memory is plentiful. That is
/// enough for the first layers, which have the largest maps and little arithmetic.
constexpr double host_recompute_fraction = 0.01;

struct PlanOptions {
  /// If false, every value has memory of its own. The optimisations are tested against such a plan.
  bool optimize = true;
  /// The planner trades speed for memory until the arena is within this. Check the result: it may not fit.
  size_t arena_limit = no_limit;
};

/// A graph with a kernel for each node and a place for each value. It holds no device memory.
struct Plan {
  Graph graph;
  std::vector<Kernel> kernels;
  Storage storage;
  size_t arena_bytes = 0;
  /// The cost of recomputation: FLOPs, and bytes of results that are written a second time.
  double recomputed_flops = 0;
  size_t recomputed_bytes = 0;

  size_t largest_workspace() const;
};

Plan make_plan(Graph graph, Backend& backend, const PlanOptions& options = {});

}  // namespace yoke
