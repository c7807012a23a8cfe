// The pixels of one object, as runs along the rows of a grid.
//
//   Mask mask{MaskGrid::over(640, 480, 4)};  // 160x120 cells of 4x4 pixels
//   mask.runs.push_back({.row = 7, .begin = 10, .end = 30});
//
// A mask's memory grows with its height, not with the image's area. data/geometry/mask_drawing.h draws and
// compares masks.
#pragma once

#include <cstdint>
#include <vector>

namespace yoke {

/// Where a mask's cells lie, in the coordinates of its object.
struct MaskGrid {
  int columns = 0, rows = 0;
  /// The corner of the first cell.
  double left = 0, top = 0;
  double cell_width = 1, cell_height = 1;

  /// Square cells of `side` pixels, over an image of this size.
  static MaskGrid over(int width, int height, int side = 1) {
    return {width / side, height / side, 0, 0, 1.0 * side, 1.0 * side};
  }
  bool operator==(const MaskGrid&) const = default;
};

struct Mask {
  /// The columns from `begin` up to, but not including, `end`.
  struct Run {
    int32_t row, begin, end;

    bool operator==(const Run&) const = default;
  };

  MaskGrid grid{};
  /// In order of row and then of column. No two of them touch.
  std::vector<Run> runs{};

  /// In cells.
  int64_t area() const {
    int64_t cells = 0;
    for (const Run& run : runs) cells += run.end - run.begin;
    return cells;
  }
  bool operator==(const Mask&) const = default;
};

}  // namespace yoke
