// The channels that one GPU thread handles at a time, with the operators and functions that per-element
// maths is written in. All of it is unrolled into registers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <type_traits>

namespace yoke {
// Each back end has types of these names, which must stay apart in one process.
inline namespace on_gpu {

template <int Width>
struct Pack {
  struct Mask {
    bool lane[Width];
  };
  float lane[Width];

  Pack() = default;
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  __device__ explicit Pack(Number value) : Pack(make([=](int) { return static_cast<float>(value); })) {}

  template <class Result = Pack, class Element>
  __device__ static Result make(const Element& element) {
    Result result;
#pragma unroll
    for (int i = 0; i < Width; ++i) result.lane[i] = element(i);
    return result;
  }

  // The hardware's reciprocal and power of two are good to a few units in the last place. The exact ones, or
  // even those that handle subnormal numbers, would make batch norm and SiLU slower than memory.
  __device__ static float quotient(float a, float b) {
#ifdef __CUDA_ARCH__
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
    return a * b;
#else
    return a / b;
#endif
  }
  __device__ static float exponential(float x) {
#ifdef __CUDA_ARCH__
    x *= std::numbers::log2e_v<float>;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return std::exp(x);
#endif
  }

  friend __device__ Pack operator+(Pack a, Pack b) {
    return make([&](int i) { return a.lane[i] + b.lane[i]; });
  }
  friend __device__ Pack operator-(Pack a, Pack b) {
    return make([&](int i) { return a.lane[i] - b.lane[i]; });
  }
  friend __device__ Pack operator*(Pack a, Pack b) {
    return make([&](int i) { return a.lane[i] * b.lane[i]; });
  }
  friend __device__ Pack operator/(Pack a, Pack b) {
    return make([&](int i) { return quotient(a.lane[i], b.lane[i]); });
  }
  friend __device__ Pack operator-(Pack a) {
    return make([&](int i) { return -a.lane[i]; });
  }
  friend __device__ Mask operator>(Pack a, Pack b) {
    return make<Mask>([&](int i) { return a.lane[i] > b.lane[i]; });
  }
  friend __device__ Mask operator==(Pack a, Pack b) {
    return make<Mask>([&](int i) { return a.lane[i] == b.lane[i]; });
  }
  friend __device__ Pack select(Mask mask, Pack a, Pack b) {
    return make([&](int i) { return mask.lane[i] ? a.lane[i] : b.lane[i]; });
  }
  friend __device__ Pack abs(Pack a) {
    return make([&](int i) { return fabsf(a.lane[i]); });
  }
  friend __device__ Pack sqrt(Pack a) {
    return make([&](int i) { return sqrtf(a.lane[i]); });
  }
  friend __device__ Pack log1p(Pack a) {
    return make([&](int i) { return log1pf(a.lane[i]); });
  }
  friend __device__ Pack exp(Pack a) {
    return make([&](int i) { return exponential(a.lane[i]); });
  }
};

// One instruction rounds a pair, and at several times the rate of the one that rounds a single number.
__device__ inline void narrow_pair(float first, float second, __half* to) {
  const __half2 pair = __floats2half2_rn(first, second);
  memcpy(static_cast<void*>(to), static_cast<const void*>(&pair), sizeof(pair));
}
__device__ inline void narrow_pair(float first, float second, __nv_bfloat16* to) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
  memcpy(static_cast<void*>(to), static_cast<const void*>(&pair), sizeof(pair));
}

/// `Width` adjacent channels. They move as whole words, because only that compiles to 16-byte accesses.
template <int Width>
struct Lanes {
  using V = Pack<Width>;
  int first;

  template <class S, size_t Bytes = Width * sizeof(S)>
  using Word =
      std::conditional_t<Bytes >= 16, uint4,
                         std::conditional_t<Bytes == 8, uint2, std::conditional_t<Width == 1, S, uint32_t>>>;
  template <class S>
  static constexpr int word_count = Width * sizeof(S) / sizeof(Word<S>);

  template <class S>
  __device__ V load(const S* row) const {
    Word<S> words[word_count<S>];
#pragma unroll
    for (int i = 0; i < word_count<S>; ++i) words[i] = reinterpret_cast<const Word<S>*>(row + first)[i];
    S values[Width];
    memcpy(static_cast<void*>(values), words, sizeof(values));
    return V::make([&](int i) { return static_cast<float>(values[i]); });
  }

  /// The values of `element(channel)`.
  template <class Element>
  __device__ V gather(const Element& element) const {
    return V::make([&](int i) { return static_cast<float>(element(first + i)); });
  }

  template <class S>
  __device__ void store(S* row, V pack) const {
    S values[Width];
    if constexpr (sizeof(S) == 2 && Width % 2 == 0) {
#pragma unroll
      for (int i = 0; i < Width; i += 2) narrow_pair(pack.lane[i], pack.lane[i + 1], values + i);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] = static_cast<S>(pack.lane[i]);
    }
    Word<S> words[word_count<S>];
    memcpy(static_cast<void*>(words), values, sizeof(values));
#pragma unroll
    for (int i = 0; i < word_count<S>; ++i) reinterpret_cast<Word<S>*>(row + first)[i] = words[i];
  }
};

/// Calls `body(lanes)` for each of a few channels that one thread has to itself.
template <class T, class Body>
__device__ void for_each_lanes(int channels, const Body& body) {
#pragma unroll
  for (int channel = 0; channel < channels; ++channel) body(Lanes<1>{channel});
}

}  // namespace on_gpu
}  // namespace yoke
