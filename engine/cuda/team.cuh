// GPU threads that share one piece of work. `LaunchBase` describes the interface.
#pragma once

#include <cuda_runtime.h>

namespace yoke {
inline namespace on_gpu {

constexpr int block_threads = 256;

/// Threads of one block, `spacing` apart. All teams of a block have one size and reduce in step.
struct Team {
  int rank, size, spacing;
  /// Such a team only fills up the last block. It visits nothing, but keeps to the barriers.
  bool is_idle;

  __device__ bool is_leader() const { return rank == 0 && !is_idle; }

  /// Neighbours get adjacent indices, so that their accesses coalesce.
  template <class Index, class Visit>
  __device__ void for_each(Index count, const Visit& visit) const {
    for (Index index = is_idle ? count : rank; index < count; index += size) visit(index);
  }

  /// A tree in shared memory, whose shape depends on the team's size alone.
  template <class T, class Combine>
  __device__ T reduce(T value, const Combine& combine) const {
    constexpr int fan_in = 4;
    __shared__ T shared[block_threads];
    const int self = static_cast<int>(threadIdx.x);
    shared[self] = value;
    __syncthreads();
    for (int step = 1; step < size; step *= fan_in) {
      if (rank % (step * fan_in) == 0) {
        for (int other = step; other < step * fan_in && rank + other < size; other += step) {
          value = combine(value, shared[self + other * spacing]);
        }
        shared[self] = value;
      }
      __syncthreads();
    }
    value = shared[self - rank * spacing];
    // The next reduction writes the same memory.
    __syncthreads();
    return value;
  }
};

}  // namespace on_gpu
}  // namespace yoke
