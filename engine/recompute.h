// Recomputation, or gradient checkpointing, trades time for memory: the backward pass runs some forward nodes
// again instead of keeping their outputs. A node is recomputed at most once, just before it is needed, and
// gives the same bits. An effect is never recomputed.
#pragma once

#include <vector>

#include "engine/graph.h"

namespace yoke {

/// Positions of nodes in a graph.
using NodeSet = std::vector<int>;

/// The cheap forward nodes, in connected groups, earliest first. A group saves memory only as a whole:
/// recomputing a concat alone would just keep its inputs instead.
std::vector<NodeSet> cheap_groups(const Graph& graph);

/// Chooses costly forward nodes to recompute besides `recomputed`. Each one in turn lowers the peak of
/// memory. Those that save the most bytes for each FLOP are tried first, and together they cost at most
/// `most_flops`.
NodeSet costly_choices(const Graph& graph, NodeSet recomputed, double most_flops);

struct Recomputation {
  Graph graph;
  /// For each of its nodes, the position of the original.
  std::vector<int> origins;
};

Recomputation recompute(const Graph& graph, const NodeSet& recomputed);

}  // namespace yoke
