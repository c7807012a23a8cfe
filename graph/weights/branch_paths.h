// Side branches in checkpoints: their metadata, and the ordinary model that each is part of. See
// graph/side_branch.h.
#pragma once

#include "graph/weights/checkpoint.h"

namespace yoke {

/// Reads the branches in a checkpoint's metadata into `checkpoint`, whose names must be there already.
/// Refuses those that do not fit the names, and throws nlohmann's exception for other damage.
void read_side_branches(const Safetensors::Metadata& metadata, Checkpoint& checkpoint);
void write_side_branches(const Checkpoint& checkpoint, Safetensors::Metadata& metadata);

/// The name that a tensor of the whole model has in the path through `branch`, or in the model's own path if
/// that is null. It is empty for a tensor that the path does not use.
std::string name_along(const SideBranch* branch, const std::vector<SideBranch>& all, const std::string& name);

/// Makes `checkpoint` the ordinary model that is the path through one of its branches, or its own path if
/// `branch` is null.
void narrow_to_path(Checkpoint& checkpoint, const SideBranch* branch);

}  // namespace yoke
