// Forward-mode differentiation, so that a box loss is written once and needs no derivative.
#pragma once

#include <array>
#include <cmath>

#include "engine/portable.h"

namespace yoke {

/// A dual number: a value with its derivatives by the four coordinates of a box.
///
/// With `Whole`, `detached` does nothing. That is for checking against finite differences, which cannot hold
/// a factor of a formula constant.
template <class T, bool Whole = false>
struct Dual {
  T value;
  std::array<T, 4> slopes{};

  YOKE_HD Dual(T constant) : value(constant) {}  // NOLINT(google-explicit-constructor)
  YOKE_HD static Dual variable(T value, int index) {
    Dual result(value);
    result.slopes[index] = 1;
    return result;
  }
  /// A function of `a` and `b` with the given partial derivatives.
  YOKE_HD static Dual chain(T value, const Dual& a, T by_a, const Dual& b = T(0), T by_b = 0) {
    Dual result(value);
    for (int i = 0; i < 4; ++i) result.slopes[i] = by_a * a.slopes[i] + by_b * b.slopes[i];
    return result;
  }

  friend YOKE_HD Dual operator+(const Dual& a, const Dual& b) { return chain(a.value + b.value, a, 1, b, 1); }
  friend YOKE_HD Dual operator-(const Dual& a, const Dual& b) {
    return chain(a.value - b.value, a, 1, b, -1);
  }
  friend YOKE_HD Dual operator*(const Dual& a, const Dual& b) {
    return chain(a.value * b.value, a, b.value, b, a.value);
  }
  friend YOKE_HD Dual operator/(const Dual& a, const Dual& b) {
    const T quotient = a.value / b.value;
    return chain(quotient, a, 1 / b.value, b, -quotient / b.value);
  }
  friend YOKE_HD bool operator<(const Dual& a, const Dual& b) { return a.value < b.value; }
};

/// The value alone, through which no gradient flows.
template <class T>
YOKE_HD T detached(T x) {
  return x;
}
template <class T>
YOKE_HD T detached(const Dual<T, false>& x) {
  return x.value;
}

template <class T>
YOKE_HD T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}
template <class T, bool Whole>
YOKE_HD Dual<T, Whole> sigmoid(const Dual<T, Whole>& x) {
  const T s = sigmoid(x.value);
  return Dual<T, Whole>::chain(s, x, s * (1 - s));
}

template <class T>
YOKE_HD T exponential(T x) {
  return std::exp(x);
}
template <class T, bool Whole>
YOKE_HD Dual<T, Whole> exponential(const Dual<T, Whole>& x) {
  const T e = std::exp(x.value);
  return Dual<T, Whole>::chain(e, x, e);
}

/// atan(width / height), which stays finite, and so does its derivative, when a side is zero.
template <class T>
YOKE_HD T aspect_angle(T width, T height) {
  // A head that predicts distances directly can give a negative height.
  return std::atan2(height < 0 ? -width : width, std::abs(height));
}
template <class T, bool Whole>
YOKE_HD Dual<T, Whole> aspect_angle(const Dual<T, Whole>& width, const Dual<T, Whole>& height) {
  const T square = width.value * width.value + height.value * height.value + T(1e-30);
  return Dual<T, Whole>::chain(aspect_angle(width.value, height.value), width, height.value / square, height,
                               -width.value / square);
}

}  // namespace yoke
