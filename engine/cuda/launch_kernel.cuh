#pragma once

#include <cuda_runtime.h>

#include "engine/cuda/knob.h"
#include "engine/cuda/status.h"

namespace yoke {

/// Every kernel starts with this. From Hopper on, a kernel's blocks are scheduled while those of the kernel
/// before it still run (programmatic dependent launch), which hides the gap between the two.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The one place where our kernels are launched.
template <class... Arguments>
void launch_kernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, cudaStream_t stream,
                   Arguments... arguments) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch{grid, block, 0, stream, &early, static_cast<unsigned>(knob("PDL", 0))};
  check(cudaLaunchKernelEx(&launch, kernel, arguments...), "a kernel launch");
}

}  // namespace yoke
