#include "data/tile.h"

#include <cmath>
#include <limits>

#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

constexpr int level_ratio = 4;
/// A level that would be at most this many tiles long is left to the view of the whole image.
constexpr double longest_skipped_level = 1.5;

int least_overlap(int size) {
  return size / 5;
}

/// The fewest tiles that cover `length`, evenly spread.
std::vector<int> tile_starts(int length, int size) {
  if (length <= size) return {-((size - length) / 2)};
  const int64_t steps = ceil_div(length - size, size - least_overlap(size));
  std::vector<int> starts;
  for (int64_t step = 0; step <= steps; ++step)
    starts.push_back(static_cast<int>(step * (length - size) / steps));
  return starts;
}

/// Adds the tiles of the level that `tile` describes.
void add_level(Tile tile, std::vector<Tile>& tiles) {
  constexpr double endless = std::numeric_limits<double>::infinity();
  const std::vector<int> lefts = tile_starts(tile.level_width, tile.size);
  const std::vector<int> tops = tile_starts(tile.level_height, tile.size);
  const auto core_along = [&](const std::vector<int>& starts, size_t index, double scale) {
    return std::pair(index > 0 ? (starts[index - 1] + tile.size) * scale : -endless,
                     index + 1 < starts.size() ? starts[index + 1] * scale : endless);
  };
  for (size_t row = 0; row < tops.size(); ++row) {
    for (size_t column = 0; column < lefts.size(); ++column) {
      const auto [left, right] = core_along(lefts, column, 1.0 * tile.image_width / tile.level_width);
      const auto [top, bottom] = core_along(tops, row, 1.0 * tile.image_height / tile.level_height);
      tile.left = lefts[column];
      tile.top = tops[row];
      tile.core = {left, top, right, bottom};
      tile.number = static_cast<int>(tiles.size());
      tiles.push_back(tile);
    }
  }
}

}  // namespace

Tiling Tiling::choose(std::optional<int> size, std::optional<int> input, Tiling trained, int size_step) {
  if (size.value_or(trained.size) == 0) return {};
  require(size.value_or(trained.size) >= smallest_tile && size.value_or(trained.size) <= largest_tile,
          "--tile: a tile has {} to {} pixels on a side, and 0 stands for whole images", smallest_tile,
          largest_tile);
  const double zoom = trained ? 1.0 * trained.input / trained.size : 1;
  const int64_t wanted = input ? *input : std::llround(size.value_or(trained.size) * zoom);
  require(wanted > 0 && wanted <= largest_tile,
          "--tile: the input must have 1 to {} pixels on a side, not {}", largest_tile, wanted);
  const auto side = static_cast<int>(round_up(wanted, size_step));
  if (size && input) return {size == input ? side : *size, side};
  return {std::clamp(static_cast<int>(std::lround(side / zoom)), smallest_tile, largest_tile), side};
}

std::string Tiling::describe() const {
  return fmt::format("tiles of {} pixels{}", size, input == size ? "" : fmt::format(", scaled to {}", input));
}

BoundingBox Tile::area() const {
  const double across = 1.0 * image_width / level_width;
  const double down = 1.0 * image_height / level_height;
  return {left * across, top * down, (left + size) * across, (top + size) * down};
}

std::vector<Tile> tiles_of(int width, int height, int size) {
  const double whole_scale = 1.0 * std::max(width, height) / size;
  std::vector<Tile> tiles;
  double scale = 1;
  double least_object = 0;
  for (int level = 0;; ++level) {
    const auto reduced = [&](int side) { return std::max(1, static_cast<int>(std::lround(side / scale))); };
    add_level({width, height, level, reduced(width), reduced(height), 0, 0, size, {}, least_object}, tiles);
    if (scale >= whole_scale) break;
    // The rest of the overlap allows for the error of a predicted box.
    least_object = 0.75 * least_overlap(size) * scale;
    scale = whole_scale > longest_skipped_level * level_ratio * scale ? level_ratio * scale : whole_scale;
  }
  for (Tile& tile : tiles) tile.count = static_cast<int>(tiles.size());
  return tiles;
}

}  // namespace yoke
