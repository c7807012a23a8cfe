// Tensor cores and asynchronous copies, for cards from Ampere on. The shim has its own version of this file.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace yoke {
inline namespace on_gpu {

/// Starts to copy 16 bytes to shared memory. Unless `is_inside`, they are zeros, and nothing is read.
__device__ inline void start_copy(void* to, const void* from, bool is_inside) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<uint32_t>(__cvta_generic_to_shared(to))),
               "l"(from), "r"(is_inside ? 16 : 0)
               : "memory");
#endif
}

/// Closes a group of the thread's copies.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all groups but the latest.
__device__ inline void await_earlier_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group 1;" ::: "memory");
#endif
}

#if __CUDA_ARCH__ >= 800
/// Loads two or four 8x8 matrices. Each group of eight lanes gives the rows of one.
template <bool Transposed, int Count>
__device__ void load_matrices(uint32_t (&to)[Count], const void* row) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (Count == 4 && Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  } else if constexpr (Count == 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  } else if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "r"(address));
  }
}

template <class S>
__device__ void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define YOKE_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<S, __half>) {
    YOKE_MMA("f16");
  } else {
    YOKE_MMA("bf16");
  }
#undef YOKE_MMA
}
#endif

/// A warp adds the product of a (16 * Down) x 16 matrix A and a 16 x (8 * Across) matrix B to `sums`. Of each
/// 16x8 tile, lane l has rows l / 4 and l / 4 + 8, and of those the columns 2 * (l % 4) and the next.
///
/// A and B lie in shared memory, as runs of eight elements. `a(tile, half, i)` points to a half of row i of
/// that tile of A, and `b(tile, half, i)` to a half of column i of that tile of B. With `Transposed`, the
/// runs go the other way: `a` gives a half of column i, and `b` gives row 8 * half + i.
template <class S, bool Transposed, int Down, int Across, class A, class B>
__device__ void multiply_tiles(float (&sums)[Down][Across][4], const A& a, const B& b) {
#if __CUDA_ARCH__ >= 800
  const int lane = static_cast<int>(threadIdx.x) % 32;
  uint32_t left[Down][4];
#pragma unroll
  for (int i = 0; i < Down; ++i) {
    load_matrices<Transposed>(
        left[i], Transposed ? a(i, lane / 8 % 2, lane % 8 + lane / 16 * 8) : a(i, lane / 16, lane % 16));
  }
  constexpr int together = Across % 2 == 0 ? 2 : 1;
#pragma unroll
  for (int j = 0; j < Across; j += together) {
    uint32_t right[2 * together];
    load_matrices<Transposed>(right, b(j + lane / 16 % together, lane / 8 % 2, lane % 8));
#pragma unroll
    for (int k = 0; k < together; ++k) {
#pragma unroll
      for (int i = 0; i < Down; ++i)
        multiply_fragments<S>(sums[i][j + k], left[i], right[2 * k], right[2 * k + 1]);
    }
  }
#endif
}

}  // namespace on_gpu
}  // namespace yoke
