// One SIMD register of the instruction set that this module is compiled for, with the operators and
// functions that per-element maths is written in.
#pragma once

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <type_traits>

namespace yoke {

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
  /// Saturates at exp(87), since Highway's is undefined where the result overflows.
  friend Pack exp(Pack a) { return Pack(hn::Exp(Tag{}, hn::Min(a.raw, Pack(87).raw))); }
};

/// A group of adjacent channels: a whole register, or the `count` left over at the end of a row.
template <class T, bool Whole>
struct Lanes {
  using V = Pack<T>;
  int64_t first;
  int count = V::width;

  template <class S>
  V load(const S* row) const {
    if constexpr (Whole && std::is_same_v<S, T>) {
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
    if constexpr (Whole && std::is_same_v<S, T>) {
      value.store(row + first);
    } else {
      value.store(row + first, Whole ? V::width : count);
    }
  }
};

/// Calls `body(lanes)` for each group of channels in a row.
template <class T, class Body>
void for_each_lanes(int64_t channels, const Body& body) {
  int64_t first = 0;
  for (; first + Pack<T>::width <= channels; first += Pack<T>::width) body(Lanes<T, true>{first});
  if (first < channels) body(Lanes<T, false>{first, static_cast<int>(channels - first)});
}

}  // namespace yoke
