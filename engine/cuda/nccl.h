#pragma once

#include "engine/collectives.h"
#include "engine/cuda/status.h"

namespace yoke {

/// Sums over GPU memory, ordered with the work on `compute`. The current GPU must be the rank's own.
/// NCCL has taken its memory when this returns.
std::shared_ptr<Collectives> connect_gpus(Rendezvous& ranks, cudaStream_t compute);

/// Null if NCCL is not installed. One GPU does not need it, so the back end is not linked to it.
void* nccl_symbol(const char* name);

}  // namespace yoke
