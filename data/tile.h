// How --tile covers an image.
//
//   for (const Tile& tile : tiles_of(4000, 3000, 640)) use(tile.area());
//
// Level 0 has overlapping tiles at the image's own resolution. Each further level shows the image about four
// times smaller, and the last is one tile with all of it. So an object that is too large for the overlap of
// one level is whole in a tile of a later one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/bounding_box.h"

namespace yoke {

constexpr int smallest_tile = 32, largest_tile = 8192;

struct Tiling {
  /// The side of a tile in the image's pixels, or zero if images are not tiled.
  int size = 0;
  /// The side that a tile has in the network's input.
  int input = 0;

  /// From --tile and --img-size. What they leave open follows the tiling that the weights were `trained`
  /// with, or else leaves tiles unscaled. The input is a multiple of `size_step`.
  static Tiling choose(std::optional<int> size, std::optional<int> input, Tiling trained, int size_step);

  explicit operator bool() const { return size > 0; }
  /// Such as "tiles of 640 pixels".
  std::string describe() const;
};

/// A square of one level. If the level is narrower or lower than that, it lies in the square's middle.
struct Tile {
  int image_width, image_height;
  int level, level_width, level_height;
  /// In the level's pixels.
  int left, top, size;
  /// In the image's pixels: where each neighbouring tile ends. It is infinite on a side without a neighbour.
  BoundingBox core;
  /// In the image's pixels. A smaller object is whole in a tile of an earlier level.
  double least_object;
  /// Its place among the image's tiles, and their number.
  int number = 0, count = 0;
  /// If it was cut from a split, the index of its image there.
  int example = 0;

  /// In the image's pixels.
  BoundingBox area() const;
  bool is_last() const { return number + 1 == count; }
};

/// By level, row and column.
std::vector<Tile> tiles_of(int width, int height, int size);

}  // namespace yoke
