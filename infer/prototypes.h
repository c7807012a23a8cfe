#pragma once

#include "engine/executor.h"
#include "tasks/nms.h"

namespace yoke {

/// One image's part of a finished program's `output`; nothing if the layout has none. `in_place`
/// leaves them in the arena, which must then be a CPU's and hold them in float32.
Prototypes prototypes_of(const Program& finished, const PredictionLayout& layout, int image, bool in_place,
                         const std::string& output = "prototypes");

}  // namespace yoke
