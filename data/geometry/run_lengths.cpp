#include "data/geometry/run_lengths.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "data/geometry/outlines.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// Below zero this is not the nearest integer, but masks must have the same pixels as pycocotools'.
int round_as_coco(double value) {
  return static_cast<int>(std::trunc(value + 0.5));
}

// In the compressed form, a number is a series of characters from '0' on. Each holds five of its bits, the
// lowest first, and a flag that more follow. From the fourth length on, the number is the difference from the
// length two places before.
constexpr int digit_bits = 5, digit_mask = 31, digit_sign = 16, more_digits = 32;
constexpr size_t first_difference = 3;

/// Places, in the order of the runs, where background and object change over.
using Changes = std::vector<int64_t>;

/// Of changes in order. Two at one place cancel.
Changes net_changes(const Changes& changes) {
  Changes kept;
  for (const int64_t place : changes) {
    if (!kept.empty() && kept.back() == place) {
      kept.pop_back();
    } else {
      kept.push_back(place);
    }
  }
  return kept;
}

RunLengths lengths_between(const Changes& changes, ImageSize size) {
  const int64_t pixels = int64_t{size.width} * size.height;
  RunLengths lengths;
  int64_t done = 0;
  for (const int64_t place : changes) lengths.push_back(place - std::exchange(done, place));
  if (done < pixels) lengths.push_back(pixels - done);
  return lengths;
}

/// pycocotools rounds a polygon to a grid that is five times finer than the pixels, and steps along each
/// edge's longer axis. Wherever a step passes the middle of a column of pixels, that column changes over.
class FinePolygon {
 public:
  explicit FinePolygon(ImageSize size) : size_(size) {}

  Changes changes_of(const Polygon& polygon) {
    std::vector<Point> corners;
    for (const auto& corner : polygon) corners.push_back({fine(corner[0]), fine(corner[1])});
    for (size_t i = 0; i < corners.size(); ++i) add_edge(corners[i], corners[(i + 1) % corners.size()]);
    std::ranges::sort(changes_);
    return net_changes(std::exchange(changes_, {}));
  }

 private:
  using Point = std::array<int, 2>;
  static constexpr int fineness = 5;

  /// Coordinates such as 10.1 lie exactly between two places of the grid. So this goes back from the float to
  /// the decimal number that the file had.
  static int fine(float coordinate) {
    constexpr float farthest = 1 << 17;
    std::array<char, 32> text{};
    const char* end =
        std::to_chars(text.begin(), text.end(), std::clamp(coordinate, -farthest, farthest)).ptr;
    double written = 0;
    std::from_chars(text.begin(), end, written);
    return round_as_coco(fineness * written);
  }

  void add_edge(Point from, Point to) {
    const int along = std::abs(to[0] - from[0]) >= std::abs(to[1] - from[1]) ? 0 : 1;
    const int across = 1 - along;
    if (from.at(along) > to.at(along)) std::swap(from, to);
    const int steps = to.at(along) - from.at(along);
    if (steps == 0) return;
    const double slope = static_cast<double>(to.at(across) - from.at(across)) / steps;
    const auto point_at = [&](int step) {
      const int other = round_as_coco(from.at(across) + slope * step);
      return along == 0 ? Point{from[0] + step, other} : Point{other, from[1] + step};
    };
    for (int step = 0; step < steps; ++step) add_step(point_at(step), point_at(step + 1));
  }

  void add_step(Point from, Point to) {
    const int x = std::min(from[0], to[0]);
    if (from[0] == to[0] || x % fineness != fineness / 2 || x / fineness >= size_.width) return;
    const int row = std::clamp((std::min(from[1], to[1]) + fineness / 2) / fineness, 0, size_.height);
    changes_.push_back(int64_t{x / fineness} * size_.height + row);
  }

  ImageSize size_;
  Changes changes_;
};

}  // namespace

std::string compress_runs(const RunLengths& lengths) {
  std::string text;
  for (size_t i = 0; i < lengths.size(); ++i) {
    int64_t rest = int64_t{lengths[i]} - (i >= first_difference ? lengths[i - 2] : 0);
    for (; rest < -digit_sign || rest >= digit_sign; rest >>= digit_bits)
      text += static_cast<char>('0' + (rest & digit_mask) + more_digits);
    text += static_cast<char>('0' + (rest & digit_mask));
  }
  return text;
}

RunLengths decompress_runs(std::string_view text) {
  constexpr auto fault = "its 'counts' are not compressed run lengths";
  constexpr int most_bits = 35;
  RunLengths lengths;
  int64_t number = 0;
  int bits = 0;
  for (const char letter : text) {
    const int digit = letter - '0';
    require(digit >= 0 && digit < 2 * more_digits && bits < most_bits, fault);
    number |= int64_t{digit & digit_mask} << bits;
    bits += digit_bits;
    if ((digit & more_digits) != 0) continue;
    if ((digit & digit_sign) != 0) number -= int64_t{1} << bits;
    if (lengths.size() >= first_difference) number += lengths[lengths.size() - 2];
    require(number >= 0 && number <= UINT32_MAX, fault);
    lengths.push_back(number);
    number = bits = 0;
  }
  require(bits == 0, fault);
  return lengths;
}

void check_runs(const RunLengths& lengths, ImageSize size) {
  constexpr int longest_side = 65535;
  require(std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= longest_side,
          "a run-length mask can have sides of up to {} pixels", longest_side);
  const int64_t pixels = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  require(pixels == int64_t{size.width} * size.height,
          "its 'counts' add up to {} pixels, but its 'size' is {} by {}", pixels, size.height, size.width);
}

RunLengths runs_of(const Mask& mask) {
  // A column changes over where a row differs from the one above. Those stretches lie between the ends of the
  // two rows' runs, taken in pairs.
  std::vector<std::pair<int, int>> above;
  std::vector<std::pair<int, int>> below;
  for (const Mask::Run& run : mask.runs) {
    below.insert(below.end(), {{run.row, run.begin}, {run.row, run.end}});
    above.insert(above.end(), {{run.row + 1, run.begin}, {run.row + 1, run.end}});
  }
  std::vector<std::pair<int, int>> ends;
  std::ranges::merge(above, below, std::back_inserter(ends));
  const auto for_each_change = [&](const auto& visit) {
    for (size_t i = 0; i < ends.size(); i += 2) {
      for (int x = ends[i].second; x < ends[i + 1].second; ++x) visit(x, ends[i].first);
    }
  };
  // They come in order of row, so a counting sort by column puts them in the order of the runs.
  std::vector<size_t> places(mask.grid.columns + 1);
  for_each_change([&](int x, int /*y*/) { ++places[x + 1]; });
  std::partial_sum(places.begin(), places.end(), places.begin());
  Changes changes(places.back());
  for_each_change([&](int x, int y) { changes[places[x]++] = int64_t{x} * mask.grid.rows + y; });
  return lengths_between(net_changes(changes), {mask.grid.columns, mask.grid.rows});
}

RunLengths runs_of(std::span<const Polygon> polygons, ImageSize size) {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const Polygon& polygon : polygons) {
    const Changes own = FinePolygon(size).changes_of(polygon);
    for (size_t i = 0; i + 1 < own.size(); i += 2) runs.emplace_back(own[i], own[i + 1]);
  }
  std::ranges::sort(runs);
  Changes changes;
  for (const auto& [begin, end] : runs) {
    if (changes.empty() || begin > changes.back()) changes.insert(changes.end(), {begin, end});
    changes.back() = std::max(changes.back(), end);
  }
  return lengths_between(changes, size);
}

Polygon polygon_of(const RunLengths& lengths, ImageSize size) {
  // Its rows are the image's columns.
  Mask transposed{MaskGrid::over(size.height, size.width)};
  int64_t at = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const int64_t end = at + lengths[i];
    while (i % 2 == 1 && at < end) {
      const auto column = static_cast<int>(at / size.height);
      const auto first = static_cast<int>(at % size.height);
      const auto count = static_cast<int>(std::min<int64_t>(end - at, size.height - first));
      std::vector<Mask::Run>& runs = transposed.runs;
      // A background of length zero joins two runs.
      if (runs.empty() || runs.back().row != column || runs.back().end != first)
        runs.push_back({column, first, first});
      runs.back().end += count;
      at += count;
    }
    at = end;
  }
  Polygon polygon = polygon_of(transposed);
  for (auto& corner : polygon) std::swap(corner[0], corner[1]);
  return polygon;
}

int64_t area_of(const RunLengths& lengths) {
  int64_t area = 0;
  for (size_t i = 1; i < lengths.size(); i += 2) area += lengths[i];
  return area;
}

int64_t shared_area(const RunLengths& a, const RunLengths& b) {
  int64_t area = 0;
  int64_t start_a = 0;
  int64_t start_b = 0;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    const int64_t end_a = start_a + a[i];
    const int64_t end_b = start_b + b[j];
    if (i % 2 == 1 && j % 2 == 1) area += std::min(end_a, end_b) - std::max(start_a, start_b);
    if (end_a < end_b) {
      start_a = end_a;
      ++i;
    } else {
      start_b = end_b;
      ++j;
    }
  }
  return area;
}

}  // namespace yoke
