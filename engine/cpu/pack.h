// One SIMD register of the instruction set that this module is compiled for, with the operators and
// functions that per-element maths is written in.
#pragma once

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <type_traits>

namespace yoke {
// Each back end has types of these names, which must stay apart in one process.
inline namespace HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Pack {
  using Tag = hn::ScalableTag<T>;
  using Mask = hn::Mask<Tag>;
  static constexpr int width = hn::MaxLanes(Tag{});

  hn::Vec<Tag> raw;

  Pack() = default;
  explicit Pack(hn::Vec<Tag> vector) : raw(vector) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  explicit Pack(Number value) : raw(hn::Set(Tag{}, static_cast<T>(value))) {}

  static Pack load(const T* from) { return Pack(hn::LoadU(Tag{}, from)); }
  void store(T* to) const { hn::StoreU(raw, Tag{}, to); }

  static Pack load(const uint8_t* from) requires std::is_same_v<T, float> {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Tag>{}, from);
    return Pack(hn::ConvertTo(Tag{}, hn::PromoteTo(hn::RebindToSigned<Tag>{}, bytes)));
  }
  void store(uint8_t* to) const requires std::is_same_v<T, float> {
    const hn::Rebind<uint8_t, Tag> bytes;
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(hn::RebindToSigned<Tag>{}, raw)), bytes, to);
  }

  /// Touches only `count` elements; the other lanes are zero.
  template <class S>
  static Pack load(const S* from, int count) {
    if constexpr (std::is_same_v<S, T> && !HWY_MEM_OPS_MIGHT_FAULT) {
      return Pack(hn::MaskedLoad(hn::FirstN(Tag{}, count), Tag{}, from));
    } else {
      std::array<T, width> lanes{};
      std::copy_n(from, count, lanes.begin());
      return load(lanes.data());
    }
  }
  template <class S>
  void store(S* to, int count) const {
    if constexpr (std::is_same_v<S, T> && !HWY_MEM_OPS_MIGHT_FAULT) {
      hn::BlendedStore(raw, hn::FirstN(Tag{}, count), Tag{}, to);
    } else {
      std::array<T, width> lanes;
      store(lanes.data());
      for (int lane = 0; lane < count; ++lane) to[lane] = static_cast<S>(lanes[lane]);
    }
  }

  friend Pack operator+(Pack a, Pack b) { return Pack(hn::Add(a.raw, b.raw)); }
  friend Pack operator-(Pack a, Pack b) { return Pack(hn::Sub(a.raw, b.raw)); }
  friend Pack operator*(Pack a, Pack b) { return Pack(hn::Mul(a.raw, b.raw)); }
  friend Pack operator/(Pack a, Pack b) { return Pack(hn::Div(a.raw, b.raw)); }
  friend Pack operator-(Pack a) { return Pack(hn::Neg(a.raw)); }
  friend Mask operator>(Pack a, Pack b) { return hn::Gt(a.raw, b.raw); }
  friend Mask operator==(Pack a, Pack b) { return hn::Eq(a.raw, b.raw); }
  friend Pack select(Mask mask, Pack a, Pack b) { return Pack(hn::IfThenElse(mask, a.raw, b.raw)); }
  friend Pack multiply_add(Pack a, Pack b, Pack c) { return Pack(hn::MulAdd(a.raw, b.raw, c.raw)); }
  friend Pack abs(Pack a) { return Pack(hn::Abs(a.raw)); }
  friend Pack sqrt(Pack a) { return Pack(hn::Sqrt(a.raw)); }
  friend Pack log1p(Pack a) { return Pack(hn::Log1p(Tag{}, a.raw)); }
  /// Saturates at exp(87), since the result must not overflow.
  friend Pack exp(Pack a) {
    const auto capped = hn::Min(a.raw, Pack(87).raw);
    if constexpr (std::is_same_v<T, float>) {
      return quick_exp(Pack(hn::Max(capped, Pack(-88).raw)));
    } else {
      return Pack(hn::Exp(Tag{}, capped));
    }
  }

 private:
  /// exp(x) to within 2e-7, as 2^n * exp(r) with a minimax polynomial for the small r. Highway's own takes
  /// twice the instructions, which would make activations slower than memory.
  static Pack quick_exp(Pack x) {
    // Adding this leaves n + 127 in the last bits.
    const Pack shift(0x1.8p23 + 127);
    const Pack shifted = multiply_add(x, Pack(std::numbers::log2e), shift);
    const Pack n = shifted - shift;
    constexpr double ln2_head = 0.693359375;
    const Pack r = multiply_add(n, Pack(ln2_head - std::numbers::ln2), multiply_add(n, Pack(-ln2_head), x));
    Pack sum = multiply_add(Pack(0.008290229), r, Pack(0.041898392));
    sum = multiply_add(multiply_add(sum, r, Pack(0.1666764)), r, Pack(0.49999145));
    sum = multiply_add(multiply_add(sum, r, Pack(0.9999997)), r, Pack(1));
    const auto bits = hn::BitCast(hn::RebindToSigned<Tag>{}, shifted.raw);
    return sum * Pack(hn::BitCast(Tag{}, hn::ShiftLeft<23>(bits)));
  }
};

/// A group of adjacent channels: a whole register, or the `count` left over at the end of a row.
/// With `Streams`, each access also prefetches memory further on, since the hardware's prefetcher starts too
/// late.
template <class T, bool Whole, bool Streams = false>
struct Lanes {
  using V = Pack<T>;
  int64_t first;
  int count = V::width;

  template <class S>
  void prefetch(const S* row) const {
    // The usual pitches divide this distance, so within a channel slice the prefetch hits the same channels.
    constexpr int distance = 3 << 12;
    if constexpr (Streams) __builtin_prefetch(reinterpret_cast<const char*>(row + first) + distance, 0, 2);
  }

  template <class S>
  V load(const S* row) const {
    prefetch(row);
    if constexpr (Whole && requires { V::load(row); }) {
      return V::load(row + first);
    } else {
      return V::load(row + first, Whole ? V::width : count);
    }
  }
  /// The values of `element(channel)`.
  template <class Element>
  V gather(const Element& element) const {
    std::array<T, V::width> lanes{};
    for (int lane = 0; lane < count; ++lane) lanes[lane] = element(static_cast<int>(first) + lane);
    return V::load(lanes.data());
  }
  template <class S>
  void store(S* row, V value) const {
    prefetch(row);
    if constexpr (Whole && requires { value.store(row); }) {
      value.store(row + first);
    } else {
      value.store(row + first, Whole ? V::width : count);
    }
  }
};

/// Calls `body(lanes)` for each group of the channels from `first` to `end`.
template <class T, bool Streams = false, class Body>
void for_each_lanes(int64_t first, int64_t end, const Body& body) {
  for (; first + Pack<T>::width <= end; first += Pack<T>::width) body(Lanes<T, true, Streams>{first});
  if (first < end) body(Lanes<T, false, Streams>{first, static_cast<int>(end - first)});
}
template <class T, class Body>
void for_each_lanes(int64_t channels, const Body& body) {
  for_each_lanes<T>(0, channels, body);
}

}  // namespace HWY_NAMESPACE
}  // namespace yoke
