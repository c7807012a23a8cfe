// Weights are named after the index of their layer, so a layer that is inserted into a model renames the
// weights of all later ones.
#pragma once

#include "graph/weights/checkpoint.h"

namespace yoke {

/// Renames the tensors of `source` after the layers of `model` that they fit, and says which have moved.
/// Layers keep their order. The head goes to the head, where each level goes to the one of the same stride.
/// The tensors of layers that have no place get names that no model has.
void follow_layers(Checkpoint& source, const Model& model);

/// Such as "layers 3 (CBAM) and 23 (part of Detect)", for some entries of the model.
std::string describe_layers(const Model& model, const std::vector<std::string>& entries);

}  // namespace yoke
