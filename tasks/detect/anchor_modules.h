// The layers of the anchor heads.
#pragma once

#include "graph/modules.h"

namespace yoke {

/// The layers of an anchor-based `Detect`: one 1x1 convolution for each level.
void build_anchor_head(const Layer& layer);

}  // namespace yoke
