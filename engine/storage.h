// Decides which values share memory, and how long each piece of memory is needed.
#pragma once

#include <vector>

#include "engine/device.h"

namespace yoke {

/// A piece of the arena that is in use from step `first` to step `last`. A step is a node's position;
/// inputs are written at step -1, and outputs are read after the last node.
struct Buffer {
  size_t bytes = 0;
  int first = 0, last = 0;
  size_t offset = 0;
};

/// Where a value lies: from `channel` on, in a buffer whose rows are `pitch` elements apart.
struct Placement {
  int buffer = -1;  ///< negative for state and for values that nothing computes
  int64_t channel = 0, pitch = 0;
};

struct Storage {
  std::vector<Buffer> buffers;
  std::vector<Placement> values;
  std::vector<int> workspaces;  ///< each node's buffer, negative if it needs none
};

/// With `shares_memory`, takes every safe offer in the ops' `Sharing`. Otherwise each value has its own
/// buffer.
Storage assign_storage(const Graph& graph, const std::vector<Kernel>& kernels, bool shares_memory);

}  // namespace yoke
