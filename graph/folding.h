// Rewrites a model for inference, so that each linear stretch of it is one convolution and a bias.
#pragma once

#include "graph/model.h"

namespace yoke {

struct FoldedGraph {
  Graph graph;
  /// All of the graph's state. Names and values do not depend on the input's shape.
  LazyTensors state;
};

/// Folds into a convolution the batch norms and per-channel sums and products around it, and the convolutions
/// and batch norms of the same input that are added to it. `state` is float32, and must outlive the result.
FoldedGraph fold(const Graph& graph, const LazyTensors& state);

/// The model without its auxiliary heads, from "images" to decoded "predictions". `weights` must outlive it.
FoldedGraph fold_model(const Model& model, const StateDict& weights, const BatchShape& shape);

}  // namespace yoke
