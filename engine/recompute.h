// Trades time for memory: the backward pass repeats some forward nodes instead of keeping their outputs.
// Each is repeated at most once, just before it is needed, and gives the same bits. Effects never are.
#pragma once

#include <vector>

#include "engine/graph.h"

namespace yoke {

/// Positions of nodes in a graph.
using NodeSet = std::vector<int>;

/// The cheap forward nodes, in connected groups, earliest first. A group saves memory only as a whole:
/// repeating a concat alone would just keep its inputs instead.
std::vector<NodeSet> cheap_groups(const Graph& graph);

/// Costly forward nodes such that, given `repeated` and those before it, each lowers the peak of memory.
/// They are tried in order of bytes saved for each operation repeated, and together repeat at most
/// `most_flops`.
NodeSet costly_choices(const Graph& graph, NodeSet repeated, double most_flops);

struct Recomputation {
  Graph graph;
  /// For each of its nodes, the position of the original.
  std::vector<int> origins;
};

Recomputation recompute(const Graph& graph, const NodeSet& repeated);

}  // namespace yoke
