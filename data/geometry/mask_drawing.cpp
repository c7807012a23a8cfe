#include "data/geometry/mask_drawing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/geometry/contour.h"

namespace yoke {
namespace {

/// Along one axis, only the two central pixels of each cell matter. They are numbered as samples, two to a
/// cell; if the ratio is odd, both are the same pixel.
struct SampledAxis {
  int ratio, cells;

  int pixel_of(int sample) const { return sample / 2 * ratio + (ratio - 1 + sample % 2) / 2; }
  /// The first sample at or after a pixel, which may lie outside the grid.
  int first_from(double pixel) const {
    const auto whole = static_cast<int>(std::clamp<double>(pixel, 0, ratio * cells));
    const int offset = whole % ratio;
    return whole / ratio * 2 + static_cast<int>(offset > (ratio - 1) / 2) +
           static_cast<int>(offset > ratio / 2);
  }
  /// The samples whose pixels the stretch from `low` to `high` touches.
  std::pair<int, int> touched(double low, double high) const {
    return {first_from(low), first_from(high + 1)};
  }
};

/// For each edge, whether the contour also has it in the other direction.
std::vector<bool> find_joins(const Contour& contour) {
  // Clipping may round the two directions differently.
  const auto rounded = [&](size_t i) {
    const cv::Point2d& point = contour[i % contour.size()];
    return std::pair(std::floor(point.x * 64 + 0.5), std::floor(point.y * 64 + 0.5));
  };
  std::vector<decltype(std::pair(rounded(0), rounded(0)))> edges(contour.size());
  for (size_t i = 0; i < contour.size(); ++i) edges[i] = {rounded(i), rounded(i + 1)};
  std::ranges::sort(edges);
  std::vector<bool> joins(contour.size());
  for (size_t i = 0; i < contour.size(); ++i)
    joins[i] = std::ranges::binary_search(edges, std::pair(rounded(i + 1), rounded(i)));
  return joins;
}

/// The samples of the cells around one contour, whose points are in pixels.
class SampledWindow {
 public:
  SampledWindow(const MaskGrid& grid, int ratio, const cv::Rect2d& bounds)
      : x_{ratio, grid.columns}, y_{ratio, grid.rows} {
    const auto [left, right] = x_.touched(bounds.x, bounds.br().x);
    const auto [top, bottom] = y_.touched(bounds.y, bounds.br().y);
    // One more cell allows for the rounding of `br`.
    window_ =
        cv::Rect(cv::Point(left / 2 * 2, top / 2 * 2), cv::Point(right / 2 * 2 + 2, bottom / 2 * 2 + 2)) &
        cv::Rect(0, 0, 2 * grid.columns, 2 * grid.rows);
    samples_.resize(window_.area());
  }

  void add_edge(cv::Point2d from, cv::Point2d to) {
    if (from.y > to.y) std::swap(from, to);
    const double slope = to.y > from.y ? (to.x - from.x) / (to.y - from.y) : 0;
    const auto [first, end] = y_.touched(from.y, to.y);
    for (int row = first; row < end; ++row) {
      const double top = y_.pixel_of(row);
      const auto x_at = [&](double y) { return from.x + (y - from.y) * slope; };
      const double upper = x_at(std::max(top, from.y));
      const double lower = top + 1 < to.y ? x_at(top + 1) : to.x;
      fill(row, std::min(upper, lower), std::max(upper, lower));
      if (from.y <= top + 0.5 && top + 0.5 < to.y) crossings_.emplace_back(row, x_at(top + 0.5));
    }
  }

  void fill_interior() {
    std::ranges::sort(crossings_);
    for (size_t i = 0; i + 1 < crossings_.size(); ++i) {
      if (crossings_[i].first != crossings_[i + 1].first) continue;
      fill(crossings_[i].first, crossings_[i].second, crossings_[i + 1].second);
      ++i;
    }
  }

  void shrink_into(Mask& mask) const {
    for (int row = 0; row < window_.height; row += 2) {
      const uint8_t* upper = &samples_[static_cast<size_t>(row) * window_.width];
      const uint8_t* lower = upper + window_.width;
      add_runs(mask, (window_.y + row) / 2, window_.x / 2, window_.br().x / 2, [&](int column) {
        const int i = 2 * column - window_.x;
        return upper[i] + upper[i + 1] + lower[i] + lower[i + 1] >= 2;
      });
    }
  }

 private:
  void fill(int row, double left, double right) {
    const auto [first, end] = x_.touched(left, right);
    const cv::Rect line = cv::Rect(first, row, end - first, 1) & window_;
    if (line.empty()) return;
    std::fill_n(&samples_[static_cast<size_t>(row - window_.y) * window_.width + line.x - window_.x],
                line.width, 1);
  }

  SampledAxis x_, y_;
  cv::Rect window_;
  std::vector<uint8_t> samples_;
  /// Where edges cross the middle of a row of samples.
  std::vector<std::pair<int, double>> crossings_;
};

}  // namespace

Mask draw_mask(const Polygon& polygon, const MaskGrid& grid, int ratio) {
  Contour contour = to_contour(polygon);
  for (cv::Point2d& point : contour)
    point = {(point.x - grid.left) / grid.cell_width * ratio,
             (point.y - grid.top) / grid.cell_height * ratio};
  SampledWindow window(grid, ratio, bounds_of(contour));
  const std::vector<bool> joins = find_joins(contour);
  for (size_t i = 0; i < contour.size(); ++i) {
    if (!joins[i]) window.add_edge(contour[i], contour[(i + 1) % contour.size()]);
  }
  window.fill_interior();
  Mask mask{grid};
  window.shrink_into(mask);
  return mask;
}

void stack_masks(std::span<const Mask> masks, std::span<int32_t> cells) {
  std::vector<std::pair<int64_t, int>> largest_first;
  largest_first.reserve(masks.size());
  for (int i = 0; i < std::ssize(masks); ++i) largest_first.emplace_back(-masks[i].area(), i);
  std::ranges::sort(largest_first);
  for (const auto& [area, i] : largest_first) {
    for (const Mask::Run& run : masks[i].runs)
      std::ranges::fill(
          cells.subspan(int64_t{run.row} * masks[i].grid.columns + run.begin, run.end - run.begin), i + 1);
  }
}

void cut_covered_parts(std::span<Mask> masks) {
  if (masks.size() < 2) return;
  const MaskGrid grid = masks[0].grid;
  std::vector<int32_t> cells(int64_t{grid.rows} * grid.columns);
  stack_masks(masks, cells);
  for (int number = 1; Mask & mask : masks) {
    for (const Mask::Run& run : std::exchange(mask.runs, {})) {
      const int32_t* row = &cells[int64_t{run.row} * grid.columns];
      add_runs(mask, run.row, run.begin, run.end, [&](int x) { return row[x] == number; });
    }
    ++number;
  }
}

int64_t shared_area(const Mask& a, const Mask& b) {
  if (a.runs.empty() || b.runs.empty()) return 0;
  auto one = std::ranges::lower_bound(a.runs, b.runs.front().row, {}, &Mask::Run::row);
  auto other = std::ranges::lower_bound(b.runs, a.runs.front().row, {}, &Mask::Run::row);
  int64_t area = 0;
  while (one != a.runs.end() && other != b.runs.end()) {
    if (one->row == other->row)
      area += std::max(0, std::min(one->end, other->end) - std::max(one->begin, other->begin));
    ++(std::pair(one->row, one->end) < std::pair(other->row, other->end) ? one : other);
  }
  return area;
}

}  // namespace yoke
