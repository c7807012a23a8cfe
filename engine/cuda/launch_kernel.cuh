#pragma once

#include <cuda_runtime.h>

#include "engine/cuda/context.h"

namespace yoke {

/// The `shared_bytes` that the running kernel was launched with.
__device__ inline std::byte* dynamic_shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<std::byte*>(dynamic_shared);
}

/// The one place where our kernels are launched.
template <class... Arguments>
void launch_kernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, int shared_bytes, cudaStream_t stream,
                   Arguments... arguments) {
  if (shared_bytes > 0)
    YOKE_CHECK(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes);
  kernel<<<grid, block, shared_bytes, stream>>>(arguments...);
  check(cudaGetLastError(), "a kernel launch");
}

}  // namespace yoke
