#pragma once

#include "graph/folding.h"

namespace yoke {

/// Rewrites a folded graph for `device` alone, which must outlive the result. On a CPU, each convolution
/// is fused with its bias and activation, and its filter is packed ahead of time.
FoldedGraph fuse_for(Device& device, FoldedGraph folded);

}  // namespace yoke
