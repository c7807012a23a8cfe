// Rewrites a model for inference, so that each linear stretch of it is one convolution and a bias.
#pragma once

#include "graph/model.h"

namespace yoke {

struct FoldedGraph {
  Graph graph;
  /// All of the graph's state. Names and values do not depend on the input's shape.
  LazyTensors state;
};

/// The model without its auxiliary heads, from "images" to decoded "predictions". Folds into a convolution
/// the batch norms and per-channel sums and products around it, and the convolutions and batch norms of the
/// same input that are added to it. `weights` must outlive the result. Each side branch has outputs of its
/// own; see `HeadOutput`.
FoldedGraph fold_model(const Model& model, const StateDict& weights, const BatchShape& shape);

}  // namespace yoke
