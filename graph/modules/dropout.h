// nn.Dropout, as a layer of a model.
//
//   const Value thinned = dropout(layer.scope / "drop", x, 0.2);
//
// A graph with dropout has one more input, with a random key for each image. Training draws the keys from the
// seed, the epoch and the sample, so the result does not depend on ranks, micro-batches or resuming.
#pragma once

#include <span>

#include "graph/scope.h"

namespace yoke {

inline const std::string dropout_keys_input = "dropout keys";

/// Outside training, or with a probability of 0, it returns `x` itself.
Value dropout(const Scope& scope, Value x, double probability);

/// The value of that input, for the images that are these samples of an epoch. Those past the end of
/// `samples` are blank. Nothing if the graph has no dropout.
std::optional<HostTensor> dropout_keys(const Graph& graph, uint64_t seed, int epoch,
                                       std::span<const int> samples);

}  // namespace yoke
