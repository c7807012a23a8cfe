#pragma once

#include "engine/portable.h"
#include "engine/tensor.h"

namespace yoke {

/// A packed tensor seen as [outer, count, inner], where `count` is the size of one chosen axis.
struct AxisSplit {
  int64_t outer, count, inner;

  AxisSplit(const Shape& shape, int axis)
      : outer(elements_of({shape.begin(), shape.begin() + axis})),
        count(shape[axis]),
        inner(elements_of({shape.begin() + axis + 1, shape.end()})) {}
  /// The elements with one outer index, as a row for each position along the axis.
  template <class T>
  YOKE_HD Rows<T> line(T* data, int64_t index) const {
    return {data + index * count * inner, inner};
  }
};

}  // namespace yoke
