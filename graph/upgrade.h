#pragma once

#include "engine/io/yaml_file.h"

namespace yoke {

/// Rewrites the model of a checkpoint from yoke 0.2.0 or earlier, so that it builds the network that it did.
std::string upgraded_model_text(const NamedText& stored, int classes);

}  // namespace yoke
