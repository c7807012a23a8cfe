// A spatial index over SimOTA's candidates, which keeps the time close to linear in an image's boxes.
//
// Each level and anchor of an image is cut into tiles of 8x8 cells. A tile holds bounds on the predictions of
// its candidates, so a target can pass over every tile that cannot improve on what it has found.
#pragma once

#include "ops/detection/box.h"

namespace yoke {

/// Numbers the tiles of one image by level, row, column and anchor.
struct CandidateTiling {
  static constexpr int side = 8;

  YOKE_HD static int columns(const AnchorGrid::Level& map) { return (map.width + side - 1) / side; }
  YOKE_HD static int count(const AnchorGrid& grid, int level) {
    return (grid.levels[level].height + side - 1) / side * columns(grid.levels[level]) * grid.anchors;
  }
  YOKE_HD static int before(const AnchorGrid& grid, int level) {
    int tiles = 0;
    for (int i = 0; i < level; ++i) tiles += count(grid, i);
    return tiles;
  }
  YOKE_HD static int per_image(const AnchorGrid& grid) { return before(grid, grid.level_count); }

  YOKE_HD static int tile_of(const AnchorGrid& grid, const AnchorGrid::Cell& cell) {
    const int position = cell.y / side * columns(grid.levels[cell.level]) + cell.x / side;
    return before(grid, cell.level) + position * grid.anchors + cell.anchor;
  }
  /// A tile's top left cell.
  YOKE_HD static AnchorGrid::Cell corner(const AnchorGrid& grid, int image, int tile) {
    int level = 0;
    for (; tile >= count(grid, level); ++level) tile -= count(grid, level);
    const int position = tile / grid.anchors;
    const int across = columns(grid.levels[level]);
    return {level, image, position / across * side, position % across * side, tile % grid.anchors};
  }
};

template <class T>
struct CandidateTile {
  /// Bit 8y + x is set if that cell has a candidate.
  uint64_t occupied;
  /// The index of the top left cell, and the difference in index between a cell and the one below it.
  int first_cell, row_step;
  /// The edges of the smallest box around all predictions, in pixels.
  T left, top, right, bottom;
  T least_area, most_area, least_class_cost;

  YOKE_HD void add(int x, int y, const Box<T>& box, T class_cost) {
    const bool is_first = occupied == 0;
    const auto lower = [&](T& bound, T value) { bound = is_first ? value : std::min(bound, value); };
    const auto raise = [&](T& bound, T value) { bound = is_first ? value : std::max(bound, value); };
    occupied |= uint64_t{1} << (y * CandidateTiling::side + x);
    lower(left, box.left());
    lower(top, box.top());
    raise(right, box.right());
    raise(bottom, box.bottom());
    lower(least_area, box.width * box.height);
    raise(most_area, box.width * box.height);
    lower(least_class_cost, class_cost);
  }

  /// No candidate has a higher IoU with `box`. Zero if none overlaps it.
  YOKE_HD T iou_bound(const Box<T>& box) const {
    const T across = std::min(right, box.right()) - std::max(left, box.left());
    const T down = std::min(bottom, box.bottom()) - std::max(top, box.top());
    if (!(across > 0 && down > 0)) return 0;
    // The last factor covers rounding.
    return std::min(across * down, most_area) / std::max(box.width * box.height, least_area) * T(1.01);
  }

  template <class Visit>
  YOKE_HD void for_each_cell(int anchors, const Visit& visit) const {
    for (uint64_t rest = occupied; rest != 0; rest &= rest - 1) {
      const int bit = lowest_bit(rest);
      visit(first_cell + bit / CandidateTiling::side * row_step + bit % CandidateTiling::side * anchors);
    }
  }
};

}  // namespace yoke
