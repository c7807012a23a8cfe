// The two ways in which the mask loss uses registers: along one pixel's channels for its products, and along
// a strip of pixels for its exponentials. A CPU fills SIMD registers with both. A GPU thread has a strip of
// one pixel.
#pragma once

#include <algorithm>
#include <array>

#include "engine/kernel.h"

namespace yoke {
namespace {

#ifdef YOKE_CUDA

template <class T>
using MaskPack = Pack<1>;
template <class T>
constexpr int mask_lanes = 1;

template <class T, class S>
YOKE_KERNEL Pack<1> load_lanes(const S* from, int count) {
  return Pack<1>(count > 0 ? static_cast<float>(*from) : 0.0F);
}
template <class S>
YOKE_KERNEL void store_lanes(Pack<1> pack, S* to, int count) {
  if (count > 0) *to = static_cast<S>(pack.lane[0]);
}
YOKE_KERNEL inline float sum_of_lanes(Pack<1> pack) {
  return pack.lane[0];
}

#else

template <class T>
using MaskPack = Pack<T>;
template <class T>
constexpr int mask_lanes = Pack<T>::width;

/// Lanes from `count` on are zero.
template <class T>
Pack<T> load_lanes(const T* from, int count) {
  return count >= Pack<T>::width ? Pack<T>::load(from) : Pack<T>::load(from, std::max(count, 0));
}
template <class T>
void store_lanes(Pack<T> pack, T* to, int count) {
  if (count >= Pack<T>::width) return pack.store(to);
  pack.store(to, std::max(count, 0));
}
template <class T>
T sum_of_lanes(Pack<T> pack) {
  return hn::GetLane(hn::SumOfLanes(typename Pack<T>::Tag{}, pack.raw));
}

#endif

/// Up to 32 adjacent channels, which is all that the usual models have. The rest are zero.
template <class T>
struct ChannelBlock {
  static constexpr int width = 32, lanes = mask_lanes<T>, pack_count = width / lanes;
  std::array<MaskPack<T>, pack_count> packs;

  template <class Make>
  YOKE_KERNEL static ChannelBlock of(const Make& make) {
    ChannelBlock block;
    YOKE_UNROLL
    for (int i = 0; i < pack_count; ++i) block.packs[i] = make(i);
    return block;
  }
  YOKE_KERNEL static ChannelBlock zeros() {
    return of([](int /*i*/) { return MaskPack<T>(0); });
  }
  template <class S>
  YOKE_KERNEL static ChannelBlock load(const S* from, int count) {
    return of([&](int i) { return load_lanes<T>(from + i * lanes, count - i * lanes); });
  }
  template <class S>
  YOKE_KERNEL void store(S* to, int count) const {
    YOKE_UNROLL
    for (int i = 0; i < pack_count; ++i) store_lanes(packs[i], to + i * lanes, count - i * lanes);
  }

  friend YOKE_KERNEL ChannelBlock operator+(const ChannelBlock& a, const ChannelBlock& b) {
    return of([&](int i) { return a.packs[i] + b.packs[i]; });
  }
  friend YOKE_KERNEL ChannelBlock operator*(const ChannelBlock& a, T factor) {
    return of([&](int i) { return a.packs[i] * MaskPack<T>(factor); });
  }
  YOKE_KERNEL T dot(const ChannelBlock& other) const {
    MaskPack<T> sum = packs[0] * other.packs[0];
    YOKE_UNROLL
    for (int i = 1; i < pack_count; ++i) sum = sum + packs[i] * other.packs[i];
    return sum_of_lanes(sum);
  }
};

}  // namespace
}  // namespace yoke
