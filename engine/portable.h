// Building blocks for code that is compiled for both the host and the GPU.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define YOKE_HD __host__ __device__
#define YOKE_KERNEL __device__
#define YOKE_UNROLL _Pragma("unroll")
#else
#define YOKE_HD
#define YOKE_KERNEL
#define YOKE_UNROLL _Pragma("GCC unroll 8")
#endif

// Marks a look at one point, cell or candidate. The test shim counts these for each GPU thread.
#ifndef YOKE_COUNT_VISIT
#define YOKE_COUNT_VISIT()
#endif

namespace yoke {

YOKE_HD constexpr int64_t ceil_div(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

YOKE_HD constexpr int64_t round_up(int64_t count, int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

/// A tensor as a kernel sees it: rows of channels, `pitch` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;

  YOKE_HD T* operator[](int64_t row) const { return data + row * pitch; }
};

/// Turns the row of an NHWC tensor into a pixel position and back.
struct PixelGrid {
  struct Pixel {
    int64_t image;
    int y, x;
  };
  int height, width;

  YOKE_HD Pixel locate(int64_t row) const {
    const int64_t line = row / width;
    return {line / height, static_cast<int>(line % height), static_cast<int>(row % width)};
  }
  YOKE_HD int64_t row(int64_t image, int y, int x) const { return (image * height + y) * width + x; }
};

/// The position of the lowest bit that is set; there must be one.
YOKE_HD inline int lowest_bit(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(bits)) - 1;
#else
  return __builtin_ctzll(bits);
#endif
}

// Only integer atomics exist: floating-point ones would make results depend on timing.
YOKE_HD inline int atomic_add(int& target, int amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(&target, amount);
#else
  return __atomic_fetch_add(&target, amount, __ATOMIC_RELAXED);
#endif
}

YOKE_HD inline void atomic_or(unsigned& target, unsigned bits) {
#ifdef __CUDA_ARCH__
  atomicOr(&target, bits);
#else
  __atomic_fetch_or(&target, bits, __ATOMIC_RELAXED);
#endif
}

YOKE_HD inline int atomic_exchange(int& target, int value) {
#ifdef __CUDA_ARCH__
  return atomicExch(&target, value);
#else
  return __atomic_exchange_n(&target, value, __ATOMIC_RELAXED);
#endif
}

}  // namespace yoke
