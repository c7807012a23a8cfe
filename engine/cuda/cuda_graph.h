// Captures work as a CUDA graph.
#pragma once

#include <span>

#include "engine/cuda/status.h"
#include "engine/device.h"

namespace yoke {

/// A graph of what the steps put on `stream`. Steps that do not wait for each other are parallel branches, so
/// that a kernel which cannot fill the GPU shares it with others.
Owned<cudaGraphExec_t> capture_graph(cudaStream_t stream, std::span<const RecordedStep> steps);

}  // namespace yoke
