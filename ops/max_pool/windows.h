#pragma once
// For the kernels of pooling: which pixels a window has, and which windows a pixel is in.

#include <algorithm>

#include "engine/kernel.h"
#include "ops/max_pool/op.h"

namespace yoke::pooling {

struct Range {
  int begin, end;

  YOKE_HD int size() const { return end - begin; }
};

/// The taps of the window at `position` that lie inside an input of `size`.
YOKE_HD inline Range taps_inside(const PoolAxis& axis, int position, int size) {
  const int start = position * axis.stride - axis.padding;
  return {std::max(0, -start), std::min(axis.size, size - start)};
}

/// The windows, of `count` in all, that cover the input at `position`.
YOKE_HD inline Range windows_covering(const PoolAxis& axis, int position, int count) {
  const int padded = position + axis.padding;
  return {std::max(0, padded - axis.size + axis.stride) / axis.stride,
          std::min(count, padded / axis.stride + 1)};
}

/// A pixel of the result, and what it gathers from.
struct Reach {
  int64_t row;
  PixelGrid::Pixel pixel;
  Range down, across;
};

}  // namespace yoke::pooling
