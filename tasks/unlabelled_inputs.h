#pragma once

#include <span>

#include "data/instances.h"
#include "engine/graph.h"

namespace yoke {

/// The inputs that a graph's loss has asked for with `Targets::unlabelled`, from the labels of each image.
///
/// The regions are drawn here, on the host. That takes a bit for each class logit, and so needs no bound on
/// their number.
NamedTensors encode_unlabelled(const Graph& graph, std::span<const Instances> labels);

}  // namespace yoke
