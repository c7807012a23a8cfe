// From polygons to masks.
#pragma once

#include <span>
#include <vector>

#include "data/geometry/labels.h"
#include "data/geometry/mask.h"

namespace yoke {

/// Draws a polygon, by the even-odd rule, as if each cell were a square of `ratio` by `ratio` pixels. A pixel
/// is set if the polygon touches it, and a cell if two of its four central pixels are. That is the mask which
/// Ultralytics gets by drawing every pixel and then shrinking the picture.
///
/// An edge that the polygon runs along in both directions only joins two of its parts, and is not drawn.
Mask draw_mask(const Polygon& polygon, const MaskGrid& grid, int ratio);

/// The cells of a grid, row by row, each with the number of the mask that is on top there, counted from 1; 0
/// where there is none. Smaller masks lie on top of larger ones. `cells` must start as zeros.
void stack_masks(std::span<const Mask> masks, std::span<int32_t> cells);
/// Takes from each mask of one grid the cells where `stack_masks` puts another on top.
void cut_covered_parts(std::span<Mask> masks);

/// Adds the runs of those columns from `begin` up to `end` that satisfy `is_set`. Rows must be added in
/// order.
template <class Predicate>
void add_runs(Mask& mask, int row, int begin, int end, const Predicate& is_set) {
  for (int x = begin; x < end; ++x) {
    if (!is_set(x)) continue;
    const int first = x;
    while (x + 1 < end && is_set(x + 1)) ++x;
    mask.runs.push_back({row, first, ++x});
  }
}

/// The number of cells that two masks of one grid have in common.
int64_t shared_area(const Mask& a, const Mask& b);

}  // namespace yoke
