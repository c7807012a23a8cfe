#include "engine/plan.h"

#include <algorithm>

#include "engine/activity.h"
#include "engine/arena.h"
#include "engine/recompute.h"

namespace yoke {
namespace {

/// Under pressure, no workspace should take more than this share of the arena.
constexpr size_t workspace_share = 32;

Plan unoptimized_plan(Graph graph, std::vector<Kernel> kernels) {
  Plan plan{std::move(graph), std::move(kernels), {}};
  plan.storage = assign_storage(plan.graph, plan.kernels, false);
  for (Buffer& buffer : plan.storage.buffers) {
    buffer = {buffer.bytes, -1, static_cast<int>(plan.kernels.size()), plan.arena_bytes};
    plan.arena_bytes += padded_bytes(buffer);
  }
  return plan;
}

/// Plans for ever more recomputation: rung n repeats the first n sets of nodes.
class Ladder {
 public:
  Ladder(const Graph& graph, const std::vector<Kernel>& kernels)
      : graph_(graph), kernels_(kernels), rungs_(cheap_groups(graph)) {}

  size_t top() const { return rungs_.size(); }
  void add_costly_rungs(double share_of_flops) {
    for (const int node : costly_choices(graph_, repeated(top()), share_of_flops * graph_.flops()))
      rungs_.push_back({node});
  }

  Plan plan(size_t rung) const {
    Recomputation rewritten = recompute(graph_, repeated(rung));
    Plan plan{std::move(rewritten.graph), {}, {}};
    std::vector<bool> seen(kernels_.size());
    for (const int origin : rewritten.origins) {
      plan.kernels.push_back(kernels_[origin]);
      if (seen[origin]) {
        const Node& node = graph_.nodes()[origin];
        plan.repeated_flops += node.flops();
        if (!node.op.sharing(node.input_types).gathers_inputs) {
          plan.repeated_bytes += node.output_types[0].bytes();
        }
      }
      seen[origin] = true;
    }
    plan.storage = assign_storage(plan.graph, plan.kernels, true);
    plan.arena_bytes = pack_buffers(plan.storage.buffers);
    return plan;
  }

  /// The plan of a low rung above `too_low` that fits, or that of the top rung if it does not.
  Plan climb(size_t too_low, size_t limit) const {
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
  NodeSet repeated(size_t rung) const {
    NodeSet nodes;
    for (size_t i = 0; i < rung; ++i) nodes.insert(nodes.end(), rungs_[i].begin(), rungs_[i].end());
    return nodes;
  }

  const Graph& graph_;
  const std::vector<Kernel>& kernels_;
  std::vector<NodeSet> rungs_;
};

/// Returns whether any kernel got smaller.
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

  // A CPU spends nearly all its time in convolutions, so repeating the cheap nodes is nearly free there.
  // A GPU spends much of its time on them.
  Ladder ladder(graph, kernels);
  const bool trains = std::ranges::any_of(graph.nodes(), &Node::is_backward);
  if (backend.is_host() && trains) ladder.add_costly_rungs(free_share_on_host);
  const size_t cheap_rungs = ladder.top();
  const size_t free_rung = backend.is_host() ? cheap_rungs : 0;
  const size_t limit = options.arena_limit;
  Plan plan = ladder.plan(free_rung);
  if (plan.arena_bytes > limit && shrink_workspaces(graph, backend, limit / workspace_share, kernels)) {
    plan = ladder.plan(free_rung);
  }
  if (plan.arena_bytes > limit && free_rung < cheap_rungs) plan = ladder.climb(free_rung, limit);
  if (plan.arena_bytes > limit) {
    ladder.add_costly_rungs(1);
    plan = ladder.climb(cheap_rungs, limit);
  }
  return plan;
}

}  // namespace yoke
