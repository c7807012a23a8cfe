#pragma once

#include <cuda_runtime.h>

#include "engine/cuda/status.h"

namespace yoke {

/// The one place where our kernels are launched.
template <class... Arguments>
void launch_kernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, cudaStream_t stream,
                   Arguments... arguments) {
  kernel<<<grid, block, 0, stream>>>(arguments...);
  check(cudaGetLastError(), "a kernel launch");
}

}  // namespace yoke
