#include "engine/recompute.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace yoke {
namespace {

/// The graph's wiring as plain numbers, so that a choice can be tried in microseconds.
class Wiring {
 public:
  /// One node of a schedule. The recomputed copy of the value `v` is numbered `v + values()`.
  struct Step {
    int node;
    bool is_recomputed;
  };

  explicit Wiring(const Graph& graph) : producers_(graph.values().size(), -1) {
    for (const Node& node : graph.nodes()) {
      for (const ValueId id : node.outputs) producers_[id] = static_cast<int>(nodes_.size());
      nodes_.push_back(&node);
    }
    for (const ValueInfo& info : graph.values()) {
      bytes_.push_back(info.source == ValueInfo::Source::state ? 0 : static_cast<int64_t>(info.type.bytes()));
    }
  }

  int values() const { return static_cast<int>(bytes_.size()); }
  int producer(ValueId id) const { return producers_[id]; }

  void choose(const NodeSet& recomputed) {
    chosen_.assign(nodes_.size(), false);
    for (const int node : recomputed) chosen_[node] = true;
    pending_ = chosen_;
    steps_.clear();
    for (int node = 0; node < std::ssize(nodes_); ++node) schedule({node, false});
  }
  const std::vector<Step>& steps() const { return steps_; }

  /// The value that `step` reads for its input `id`: the original, or the recomputed copy.
  ValueId reads(const Step& step, ValueId id) const {
    const bool is_late = step.is_recomputed || nodes_[step.node]->is_backward;
    return is_late && producers_[id] >= 0 && chosen_[producers_[id]] ? id + values() : id;
  }

  /// The most bytes in use at once, leaving out sharing and workspaces.
  int64_t peak_bytes() const {
    std::vector<bool> live(2 * bytes_.size());
    int64_t total = 0;
    int64_t peak = 0;
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      const Node& node = *nodes_[step->node];
      for (const ValueId id : node.inputs) {
        if (!live[reads(*step, id)]) total += bytes_[id];
        live[reads(*step, id)] = true;
      }
      peak = std::max(peak, total);
      for (const ValueId id : node.outputs) {
        const ValueId written = step->is_recomputed ? id + values() : id;
        if (live[written]) total -= bytes_[id];
      }
    }
    return peak;
  }

 private:
  void schedule(const Step& step) {
    for (const ValueId id : nodes_[step.node]->inputs) {
      if (reads(step, id) == id || !pending_[producers_[id]]) continue;
      pending_[producers_[id]] = false;
      schedule({producers_[id], true});
    }
    steps_.push_back(step);
  }

  std::vector<const Node*> nodes_;
  std::vector<int> producers_;
  std::vector<int64_t> bytes_;
  std::vector<bool> chosen_, pending_;
  std::vector<Step> steps_;
};

bool can_recompute(const Node& node) {
  return !node.is_backward && !node.op.is_effect();
}

}  // namespace

std::vector<NodeSet> cheap_groups(const Graph& graph) {
  const Wiring wiring(graph);
  std::vector<bool> cheap;
  const auto is_cheap = [&](int node) { return node >= 0 && cheap[node]; };
  for (const Node& node : graph.nodes()) {
    // If one input of a concat must be kept, so must the whole buffer, and recomputing the concat saves
    // nothing.
    const bool is_pinned =
        node.op.sharing(node.input_types).gathers_inputs &&
        !std::ranges::all_of(node.inputs, [&](ValueId id) { return is_cheap(wiring.producer(id)); });
    cheap.push_back(can_recompute(node) && node.op.is_cheap() && !is_pinned);
  }
  // Union-find, with each group led by its earliest node.
  std::vector<int> leaders(graph.nodes().size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader = [&](int node) {
    while (leaders[node] != node) node = leaders[node];
    return node;
  };
  for (int node = 0; node < std::ssize(leaders); ++node) {
    for (const ValueId id : graph.nodes()[node].inputs) {
      if (!is_cheap(node) || !is_cheap(wiring.producer(id))) continue;
      const int ours = leader(node);
      const int theirs = leader(wiring.producer(id));
      leaders[std::max(ours, theirs)] = std::min(ours, theirs);
    }
  }
  std::map<int, NodeSet> by_leader;
  for (int node = 0; node < std::ssize(leaders); ++node) {
    if (is_cheap(node)) by_leader[leader(node)].push_back(node);
  }
  std::vector<NodeSet> groups;
  groups.reserve(by_leader.size());
  for (auto& [first, group] : by_leader) groups.push_back(std::move(group));
  return groups;
}

NodeSet costly_choices(const Graph& graph, NodeSet recomputed, double most_flops) {
  std::multimap<double, int> by_cost;
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    const Node& node = graph.nodes()[index];
    if (!can_recompute(node) || node.op.is_cheap() || node.flops() == 0) continue;
    by_cost.emplace(node.flops() / static_cast<double>(node.output_types[0].bytes()), index);
  }
  Wiring wiring(graph);
  wiring.choose(recomputed);
  int64_t peak = wiring.peak_bytes();
  NodeSet choices;
  // One choice can move the peak, and so make a rejected one worth while.
  for (bool has_chosen = true; has_chosen;) {
    has_chosen = false;
    for (auto candidate = by_cost.begin(); candidate != by_cost.end();) {
      const double flops = graph.nodes()[candidate->second].flops();
      if (flops > most_flops) {
        ++candidate;
        continue;
      }
      recomputed.push_back(candidate->second);
      wiring.choose(recomputed);
      if (const int64_t lower = wiring.peak_bytes(); lower < peak) {
        has_chosen = true;
        peak = lower;
        most_flops -= flops;
        choices.push_back(candidate->second);
        candidate = by_cost.erase(candidate);
      } else {
        recomputed.pop_back();
        ++candidate;
      }
    }
  }
  return choices;
}

Recomputation recompute(const Graph& graph, const NodeSet& recomputed) {
  Wiring wiring(graph);
  wiring.choose(recomputed);
  Recomputation result{graph.without_nodes(), {}};
  std::vector<ValueId> recomputed_values(wiring.values(), -1);
  for (const Wiring::Step& step : wiring.steps()) {
    Node node = graph.nodes()[step.node];
    for (ValueId& id : node.inputs) {
      if (wiring.reads(step, id) != id) id = recomputed_values[id];
    }
    if (step.is_recomputed) {
      node.is_backward = true;
      for (ValueId& id : node.outputs) {
        recomputed_values[id] = result.graph.duplicate(id);
        id = recomputed_values[id];
      }
    }
    result.graph.append(std::move(node));
    result.origins.push_back(step.node);
  }
  return result;
}

}  // namespace yoke
