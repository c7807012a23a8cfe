#pragma once

#include "graph/weights/checkpoint.h"

namespace yoke {

/// Nothing if the file is safetensors. Refuses one that is no weights at all, saying what it is.
std::optional<Checkpoint> read_foreign_weights(const fs::path& path, const ModelChoice& choice);

/// For a bare state dict, which needs the model to be named.
Checkpoint adopt_state(const fs::path& path, StateDict state, const ModelChoice& choice);

}  // namespace yoke
