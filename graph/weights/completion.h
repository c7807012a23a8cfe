#pragma once
// Makes the state dict that a model expects out of one that was saved wrapped, fused or stripped.

#include "graph/model.h"

namespace yoke {

/// Removes what wrappers such as DataParallel, torch.compile and Lightning put into the names.
void strip_wrappers(const Dialect& dialect, StateDict& state);

/// Fusing for inference without NMS removes the one-to-many branch of the head. The one-to-one branch then
/// stands in for it, as it does upstream.
void restore_one_to_many(const ModelFile& file, StateDict& state);

/// Adds anchors if they are missing, and undoes fusing: the branches and batch norms that went into a
/// convolution come back as ones that change nothing, and the layers that only a loss reads start afresh.
/// YOLOv7 fuses its head's implicit layers with the rest but leaves them in the file, so they are made
/// neutral too, unless `has_unfused_head`.
void complete_state(const Model& model, StateDict& state, bool has_unfused_head);

/// The name of a tensor in `state` that its own network's boxes depend on, and that `model` lacks; or empty.
std::string first_unused_weights(const Model& model, const StateDict& state);

}  // namespace yoke
