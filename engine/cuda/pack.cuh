// The channels that one GPU thread handles at a time, with the operators and functions that per-element
// maths is written in. All of it is unrolled into registers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>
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

  // The hardware's division and exponential are good to a few units in the last place. The exact ones
  // would make batch norm and SiLU slower than memory.
  __device__ static float quotient(float a, float b) {
    return __fdividef(a, b);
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
    return make([&](int i) { return __expf(a.lane[i]); });
  }
};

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
#pragma unroll
    for (int i = 0; i < Width; ++i) values[i] = static_cast<S>(pack.lane[i]);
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
