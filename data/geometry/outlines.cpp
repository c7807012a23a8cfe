#include "data/geometry/outlines.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <numeric>

namespace yoke {
namespace {

/// Side 2i is the left of run i, and side 2i + 1 its right. A border goes up left sides and down right ones,
/// so it goes clockwise around a part, and the other way around a hole.
class RunSides {
 public:
  explicit RunSides(const std::vector<Mask::Run>& runs) : runs_(runs) {}

  static bool goes_down(size_t side) { return side % 2 == 1; }
  cv::Point start(size_t side) const { return corner(side, !goes_down(side)); }
  cv::Point end(size_t side) const { return corner(side, goes_down(side)); }

  /// The side that follows each. On the line between two rows, the border runs where just one of the rows is
  /// set. So the corners on that line pair up from left to right.
  std::vector<size_t> successors() const {
    const auto corners = [&](bool at_bottom) {
      std::vector<Corner> all(2 * runs_.size());
      for (size_t side = 0; side < all.size(); ++side)
        all[side] = {corner(side, at_bottom), side, at_bottom == goes_down(side)};
      return all;
    };
    std::vector<Corner> merged;
    std::ranges::merge(corners(true), corners(false), std::back_inserter(merged), {}, &Corner::key,
                       &Corner::key);
    std::vector<size_t> next(2 * runs_.size());
    for (size_t i = 0; i < merged.size(); i += 2) {
      const size_t ending = merged[i].is_end ? i : i + 1;
      next[merged[ending].side] = merged[ending ^ 1].side;
    }
    return next;
  }

 private:
  struct Corner {
    cv::Point at;
    size_t side;
    bool is_end;

    std::pair<int, int> key() const { return {at.y, at.x}; }
  };

  cv::Point corner(size_t side, bool at_bottom) const {
    const Mask::Run& run = runs_[side / 2];
    return {goes_down(side) ? run.end : run.begin, at_bottom ? run.row + 1 : run.row};
  }

  const std::vector<Mask::Run>& runs_;
};

Polygon placed_border(const std::vector<cv::Point>& border, const MaskGrid& grid, double tolerance) {
  std::vector<cv::Point> simple;
  cv::approxPolyDP(border, simple, tolerance, true);
  Polygon polygon;
  for (const cv::Point& corner : simple.size() < 4 ? border : simple) {
    polygon.push_back({static_cast<float>(grid.left + corner.x * grid.cell_width),
                       static_cast<float>(grid.top + corner.y * grid.cell_height)});
  }
  return polygon;
}

size_t nearest_corner(const Polygon& polygon, const std::array<float, 2>& point) {
  const auto distance = [&](const std::array<float, 2>& corner) {
    return (corner[0] - point[0]) * (corner[0] - point[0]) + (corner[1] - point[1]) * (corner[1] - point[1]);
  };
  return std::ranges::min_element(polygon, {}, distance) - polygon.begin();
}

}  // namespace

Outlines outlines_of(const Mask& mask, double tolerance) {
  const RunSides sides(mask.runs);
  const std::vector<size_t> next = sides.successors();
  std::vector<bool> is_traced(next.size());
  Outlines outlines;
  for (size_t first = 0; first < next.size(); ++first) {
    if (is_traced[first]) continue;
    std::vector<cv::Point> border;
    for (size_t side = first; !is_traced[side]; side = next[side]) {
      is_traced[side] = true;
      if (sides.end(side) != sides.start(next[side]))
        border.insert(border.end(), {sides.end(side), sides.start(next[side])});
    }
    // The first side of a border is the leftmost in its top row.
    (RunSides::goes_down(first) ? outlines.holes : outlines.parts)
        .push_back(placed_border(border, mask.grid, tolerance));
  }
  return outlines;
}

Polygon join_polygons(std::vector<Polygon> pieces) {
  std::erase_if(pieces, [](const Polygon& piece) { return piece.empty(); });
  if (pieces.size() < 2) return pieces.empty() ? Polygon() : std::move(pieces[0]);
  // The pieces form a chain, which the polygon goes out along and comes back along.
  std::vector<size_t> entries(pieces.size());
  std::vector<size_t> exits(pieces.size());
  for (size_t i = 0; i + 1 < pieces.size(); ++i) {
    // Two rounds find corners that are close enough, without comparing all pairs.
    for (int round = 0; round < 2; ++round) {
      entries[i + 1] = nearest_corner(pieces[i + 1], pieces[i][exits[i]]);
      exits[i] = nearest_corner(pieces[i], pieces[i + 1][entries[i + 1]]);
    }
  }
  Polygon joined;
  const auto walk = [&](size_t piece, size_t from, size_t steps) {
    for (size_t i = from; i <= from + steps; ++i) joined.push_back(pieces[piece][i % pieces[piece].size()]);
  };
  const auto steps_out = [&](size_t i) {
    return (exits[i] + pieces[i].size() - entries[i]) % pieces[i].size();
  };
  for (size_t i = 0; i < pieces.size(); ++i) walk(i, entries[i], steps_out(i));
  joined.pop_back();
  for (size_t i = pieces.size(); i-- > 0;) walk(i, exits[i], pieces[i].size() - steps_out(i));
  joined.pop_back();
  return joined;
}

Polygon polygon_of(const Mask& mask, double tolerance) {
  Outlines outlines = outlines_of(mask, tolerance);
  std::ranges::move(outlines.holes, std::back_inserter(outlines.parts));
  return join_polygons(std::move(outlines.parts));
}

}  // namespace yoke
