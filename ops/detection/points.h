#pragma once
// What the ops of anchor-free heads share.
//
// Their grid has one anchor, so a cell is a point. Each level has two heads: `box_bins` logits for the
// distance to each of a box's left, top, right and bottom, and one logit for each class, which may be
// followed by unused ones.

#include "engine/op.h"
#include "ops/detection/box.h"

namespace yoke {

constexpr int box_bins = 16;

/// Checks that `inputs` has a head of `channels` or more for each level, from position `first` on.
void require_point_heads(const AnchorGrid& grid, const Types& inputs, size_t first, int64_t channels);
/// Checks that `inputs` starts with distances [cell, 4], targets and starts.
void require_point_labels(const AnchorGrid& grid, const Types& inputs);

/// In cells of the point's level, from its distances to the four sides.
template <class V>
YOKE_HD Box<V> box_around(const AnchorGrid::Cell& cell, const V& left, const V& top, const V& right,
                          const V& bottom) {
  return {V(cell.x + 0.5) + (right - left) * V(0.5), V(cell.y + 0.5) + (bottom - top) * V(0.5), left + right,
          top + bottom};
}

/// The part of the image whose points can be a target's. A side under the finest stride counts as the next
/// one.
template <class T>
struct Catchment {
  Box<T> area;

  /// `box` is in pixels.
  YOKE_HD Catchment(const AnchorGrid& grid, const Box<T>& box) : area(box) {
    const auto finest = static_cast<T>(grid.levels[0].stride);
    const auto widened = static_cast<T>(grid.levels[grid.level_count > 1 ? 1 : 0].stride);
    if (area.width < finest) area.width = widened;
    if (area.height < finest) area.height = widened;
  }
  YOKE_HD bool holds(const AnchorGrid& grid, const AnchorGrid::Cell& cell) const {
    const auto stride = static_cast<T>(grid.levels[cell.level].stride);
    const T x = (static_cast<T>(cell.x) + T(0.5)) * stride;
    const T y = (static_cast<T>(cell.y) + T(0.5)) * stride;
    return std::min(std::min(x - area.left(), area.right() - x),
                    std::min(y - area.top(), area.bottom() - y)) > T(1e-9);
  }
  /// By level, y and x.
  template <class Visit>
  YOKE_HD void for_each(const AnchorGrid& grid, int image, const Visit& visit) const {
    for (int level = 0; level < grid.level_count; ++level) {
      const AnchorGrid::Level& map = grid.levels[level];
      const auto position = [&](T pixel, int size) {
        return std::max(0, std::min(static_cast<int>(pixel / static_cast<T>(map.stride)), size - 1));
      };
      for (int y = position(area.top(), map.height); y <= position(area.bottom(), map.height); ++y) {
        for (int x = position(area.left(), map.width); x <= position(area.right(), map.width); ++x) {
          if (const AnchorGrid::Cell cell{level, image, y, x, 0}; holds(grid, cell)) visit(cell);
        }
      }
    }
  }
};

}  // namespace yoke
