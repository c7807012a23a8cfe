#pragma once

#include <optional>

#include "graph/model.h"
#include "report/figure.h"

namespace yoke {

/// A training step as it is built and as `backend` runs it, and the network folded for inference, side by
/// side. With `layer`, only that top-level layer's nodes.
Figure draw_graphs(const Model& model, const BatchShape& shape, Backend& backend, std::optional<int> layer);

}  // namespace yoke
