// How MuSGD treats each parameter of a model, as in Ultralytics 8.4.190.
#pragma once

#include "graph/state.h"
#include "ops/muon/op.h"

namespace yoke {

/// The trained filters and linear layers. `head_prefix` starts the names of the head's parameters.
std::vector<MuonMatrix> muon_matrices(const StateLayout& layout, const std::string& head_prefix);

/// `OptimizerStep`'s rate boost for each row of the gradient. The head's class branches learn three times as
/// fast as the rest.
std::vector<double> rate_boosts(const StateLayout& layout, const std::string& head_prefix);

}  // namespace yoke
