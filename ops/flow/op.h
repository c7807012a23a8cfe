// The normalising flow of residual log-likelihood estimation, or RLE (arXiv:2107.11291). It is a RealNVP
// (arXiv:1605.08803) that learns the density of points in a plane.
//
//   const Value packed = emit(PackFlow{}, parameters);
//   const Value sum = graph.add(FlowLikelihood{}, {points, weights, count,
//   packed})[FlowLikelihood::Out::sum];
//
// The flow is an op and not a stack of linear layers, because the number of points is data. Layers would work
// on the room for the most points, and keep 12 KB for each.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// Coupling i changes coordinate i % 2 of a point to (z - t) * exp(-s). Two networks find s and t from the
/// other coordinate. Each has three linear layers with SiLU between them, and that of s ends in tanh.
struct FlowShape {
  static constexpr int couplings = 6, networks = 2 * couplings, width = 64;
  static constexpr int tensors_per_network = 6, tensors = networks * tensors_per_network;
  /// The rows of a packed network, each of `width` numbers. The hidden layer's matrix comes first.
  enum Row { input_weights = width, input_bias, hidden_bias, output_weights, output_bias, rows };

  /// Of a network's tensors, as nn.Linear has them: the weights and the bias of one layer after another.
  static Shape of_tensor(int index);
};

/// (parameters...) -> [network, row, width]: those that the flow reads, in one tensor. The networks come in
/// the order s and t of coupling 0, s and t of coupling 1, and so on.
struct PackFlow {
  static constexpr auto name = "pack_flow";

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (dpacked) -> dparameters...
struct PackFlowGrad {
  static constexpr auto name = "pack_flow_grad";

  Types infer(const Types& inputs) const;
};

/// (points, weights, count, packed) -> (sum, path)
///
/// `sum` adds up the log-densities of the first `count` of `points` [row, 2], each times its weight. A point
/// goes through the couplings from the last to the first, and ends in a standard normal distribution. The
/// weights have no gradient, and the gradient of the points is 0 from row `count` on.
///
/// `path` is for the gradient. It has a point's y and x, and then the result of each coupling.
struct FlowLikelihood {
  static constexpr auto name = "flow_likelihood";
  static constexpr int path_length = FlowShape::couplings + 2;
  struct In {
    enum { points, weights, count, packed };
  };
  struct Out {
    enum { sum, path };
  };

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (path, weights, count, packed, dsum) -> (dpoints, dpacked)
struct FlowLikelihoodGrad {
  static constexpr auto name = "flow_likelihood_grad";

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
