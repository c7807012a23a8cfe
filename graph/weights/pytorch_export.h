#pragma once

#include "graph/weights/checkpoint.h"

namespace yoke {

/// The contents of a .pt file that the package of the model's family loads as its own: the model in its
/// training form, pickled as a tree of that package's classes. `state` has the model's whole state dict.
/// Refuses a model that has a module which the package lacks.
std::string export_pytorch(const Checkpoint& checkpoint, const Model& model, const LazyTensors& state);

}  // namespace yoke
