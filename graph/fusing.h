#pragma once

#include "graph/folding.h"

namespace yoke {

/// Rewrites a folded graph for `device` alone, which must outlive the result. On a CPU, each convolution
/// takes in its bias and activation, and has its filter packed beforehand.
FoldedGraph fuse_for(Device& device, FoldedGraph folded);

}  // namespace yoke
