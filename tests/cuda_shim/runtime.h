// A stand-in for a GPU, for tests only: it runs the real kernels and the real back-end code on the host.
//
// It is stricter than a GPU. Device memory is unreadable except while queued work runs; that happens
// only when something waits for it; and a launch is refused if it passes a limit or a host pointer.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <span>

namespace shim {

/// Adds work to a stream, or to the graph that is being captured from it.
void enqueue(cudaStream_t stream, std::function<void()> work);

bool is_capturing(cudaStream_t stream);

/// Throws unless all of those bytes lie in one device allocation.
void require_device_memory(const void* data, size_t bytes, const char* what);
/// Throws if any word of a kernel's argument points at host memory.
void require_no_host_pointers(std::span<const std::byte> argument);

/// Throws if a GPU would refuse the launch.
void require_launchable(dim3 grid, dim3 block, size_t argument_bytes);
/// Calls `thread` once for each thread of the grid: backwards if YOKE_SHIM_REVERSED is set.
void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);
void barrier();
/// Counts a point that the running thread looks at.
void count_visit();

}  // namespace shim

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
