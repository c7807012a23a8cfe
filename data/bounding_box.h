#pragma once

#include <algorithm>

namespace yoke {

template <class T>
struct BasicBox {
  T left, top, right, bottom;

  /// From a centre and a size.
  static BasicBox around(T x, T y, T width, T height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  T centre_x() const { return (left + right) / 2; }
  T centre_y() const { return (top + bottom) / 2; }
  T width() const { return right - left; }
  T height() const { return bottom - top; }
  T area() const { return width() * height(); }

  template <class Other>
  BasicBox<Other> as() const {
    return {static_cast<Other>(left), static_cast<Other>(top), static_cast<Other>(right),
            static_cast<Other>(bottom)};
  }
  bool operator==(const BasicBox&) const = default;
};

/// Labels come as a float centre and size, and predictions as float corners. Double corners hold both
/// exactly.
using BoundingBox = BasicBox<double>;
/// A box in the precision that networks predict in.
using FloatBox = BasicBox<float>;

/// Intersection over union.
template <class T>
T iou(const BasicBox<T>& a, const BasicBox<T>& b) {
  const T width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const T height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  if (!(width > 0 && height > 0)) return 0;
  return width * height / (a.area() + b.area() - width * height);
}

}  // namespace yoke
