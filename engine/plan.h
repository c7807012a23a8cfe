#pragma once

#include <limits>
#include <vector>

#include "engine/storage.h"

namespace yoke {

constexpr size_t no_limit = std::numeric_limits<size_t>::max();

/// The share of a training step's arithmetic that a CPU repeats even without a limit. The first layers give
/// the largest maps for so little.
constexpr double free_share_on_host = 0.01;

struct PlanOptions {
  /// Off, every value keeps memory of its own: the reference that the optimisations are tested against.
  bool optimize = true;
  /// The planner gives up speed only as far as this needs. Check the result: it may still not fit.
  size_t arena_limit = no_limit;
};

/// A graph with a kernel for each node and a place for each value. It holds no device memory.
struct Plan {
  Graph graph;
  std::vector<Kernel> kernels;
  Storage storage;
  size_t arena_bytes = 0;
  /// What recomputation adds: arithmetic, and bytes of results written a second time.
  double repeated_flops = 0;
  size_t repeated_bytes = 0;

  size_t largest_workspace() const;
};

Plan make_plan(Graph graph, Backend& backend, const PlanOptions& options = {});

}  // namespace yoke
