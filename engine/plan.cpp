#include "engine/plan.h"

#include <algorithm>

#include "engine/activity.h"
#include "engine/arena.h"
#include "engine/recompute.h"

namespace yoke {
namespace {

/// When memory is short, no workspace should be larger than the arena's limit divided by this.
constexpr size_t workspace_divisor = 32;

Plan unoptimized_plan(Graph graph, std::vector<Kernel> kernels) {
  Plan plan{std::move(graph), std::move(kernels), {}};
  plan.storage = assign_storage(plan.graph, plan.kernels, false);
  for (Buffer& buffer : plan.storage.buffers) {
    buffer = {.bytes = buffer.bytes,
              .first = -1,
              .last = static_cast<int>(plan.kernels.size()),
              .offset = plan.arena_bytes};
    plan.arena_bytes += padded_bytes(buffer);
  }
  return plan;
}

/// Plans with more and more recomputation (gradient checkpointing). Level 0 recomputes nothing, and each
/// level adds one set of nodes to the level below it.
class RecomputeLevels {
 public:
  RecomputeLevels(const Graph& graph, const std::vector<Kernel>& kernels)
      : graph_(graph), kernels_(kernels), additions_(cheap_groups(graph)) {}

  size_t top() const { return additions_.size(); }
  void add_costly_levels(double fraction_of_flops) {
    for (const int node : costly_choices(graph_, recomputed(top()), fraction_of_flops * graph_.flops()))
      additions_.push_back({node});
  }

  Plan plan(size_t level) const {
    Recomputation rewritten = recompute(graph_, recomputed(level));
    Plan plan{std::move(rewritten.graph), {}, {}};
    std::vector<bool> seen(kernels_.size());
    for (const int origin : rewritten.origins) {
      plan.kernels.push_back(kernels_[origin]);
      if (seen[origin]) {
        const Node& node = graph_.nodes()[origin];
        plan.recomputed_flops += node.flops();
        if (!node.op.sharing(node.input_types).gathers_inputs) {
          plan.recomputed_bytes += node.output_types[0].bytes();
        }
      }
      seen[origin] = true;
    }
    plan.storage = assign_storage(plan.graph, plan.kernels, true);
    plan.arena_bytes = pack_buffers(plan.storage.buffers);
    return plan;
  }

  /// Bisects the levels above `too_low` for a plan within `limit`. If even the top level is too large,
  /// returns its plan.
  Plan lowest_that_fits(size_t too_low, size_t limit) const {
    Plan best = plan(top());
    for (size_t fits = top(); best.arena_bytes <= limit && too_low + 1 < fits;) {
      const size_t middle = (too_low + fits) / 2;
      Plan tried = plan(middle);
      if (tried.arena_bytes > limit) {
        too_low = middle;
      } else {
        fits = middle;
        best = std::move(tried);
      }
    }
    return best;
  }

 private:
  NodeSet recomputed(size_t level) const {
    NodeSet nodes;
    for (size_t i = 0; i < level; ++i) nodes.insert(nodes.end(), additions_[i].begin(), additions_[i].end());
    return nodes;
  }

  const Graph& graph_;
  const std::vector<Kernel>& kernels_;
  std::vector<NodeSet> additions_;
};

/// Asks for leaner kernels where a workspace exceeds `limit`. Returns whether any got smaller.
bool shrink_workspaces(const Graph& graph, Backend& backend, size_t limit, std::vector<Kernel>& kernels) {
  bool shrunk = false;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i].workspace_bytes <= limit) continue;
    Kernel lean = backend.prepare(graph.nodes()[i], limit);
    if (lean.workspace_bytes >= kernels[i].workspace_bytes) continue;
    kernels[i] = std::move(lean);
    shrunk = true;
  }
  return shrunk;
}

/// A node that reuses memory must wait for its last reader, which keeps a GPU from running them side by side.
/// So buffers are held for some steps longer, as far as that costs next to no memory.
void delay_reuse(Plan& plan, size_t limit) {
  const size_t affordable = std::min(limit, plan.arena_bytes + plan.arena_bytes / 25);
  const int last_step = static_cast<int>(plan.kernels.size());
  for (const int steps : {128, 32, 8}) {
    std::vector<Buffer> held = plan.storage.buffers;
    for (Buffer& buffer : held) buffer.last = std::min(last_step, buffer.last + steps);
    if (held.empty() || std::ranges::max(live_bytes(held)) > affordable) continue;
    const size_t bytes = pack_buffers(held);
    if (bytes > affordable) continue;
    for (size_t i = 0; i < held.size(); ++i) plan.storage.buffers[i].offset = held[i].offset;
    plan.arena_bytes = bytes;
    return;
  }
}

}  // namespace

size_t Plan::largest_workspace() const {
  size_t bytes = 0;
  for (const Kernel& kernel : kernels) bytes = std::max(bytes, kernel.workspace_bytes);
  return bytes;
}

Plan make_plan(Graph graph, Backend& backend, const PlanOptions& options) {
  graph.prune();
  std::vector<Kernel> kernels;
  for (const Node& node : graph.nodes()) {
    kernels.push_back(backend.prepare(node, no_limit));
    note_activity();
  }
  if (!options.optimize) return unoptimized_plan(std::move(graph), std::move(kernels));

  // A CPU spends nearly all its time in convolutions, so it always recomputes the cheap nodes. A GPU spends
  // much of its time on those nodes, so it recomputes only when memory is short.
  RecomputeLevels levels(graph, kernels);
  const bool trains = std::ranges::any_of(graph.nodes(), &Node::is_backward);
  if (backend.is_host() && trains) levels.add_costly_levels(host_recompute_fraction);
  const size_t cheap_level = levels.top();
  const size_t free_level = backend.is_host() ? cheap_level : 0;
  const size_t limit = options.arena_limit;
  Plan plan = levels.plan(free_level);
  if (plan.arena_bytes > limit && shrink_workspaces(graph, backend, limit / workspace_divisor, kernels)) {
    plan = levels.plan(free_level);
  }
  if (plan.arena_bytes > limit && free_level < cheap_level) plan = levels.lowest_that_fits(free_level, limit);
  if (plan.arena_bytes > limit) {
    levels.add_costly_levels(1);
    plan = levels.lowest_that_fits(cheap_level, limit);
  }
  if (!backend.is_host()) delay_reuse(plan, limit);
  return plan;
}

}  // namespace yoke
