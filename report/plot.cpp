#include "report/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

using Point = Figure::Point;
using Line = Figure::Line;
using Text = Figure::Text;
using enum Figure::Align;

constexpr Colour grid_colour = 0xe4e4e4;

/// Maps the values from `low` to `high` onto the pixels from `first` to `last`.
struct Axis {
  double first, last;
  double low = INFINITY, high = -INFINITY;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  /// The distance between ticks: 1, 2 or 5 times a power of ten, such that there are at least four.
  double tick_step() const {
    const double largest_step = (high - low) / 4;
    const double power = std::pow(10, std::floor(std::log10(largest_step)));
    for (const int multiple : {5, 2}) {
      if (largest_step / power >= multiple) return multiple * power;
    }
    return power;
  }
  /// Widens a range that holds one value or none, since it cannot be drawn.
  void ensure_some_length() {
    if (low > high) low = high = 0;
    if (high - low <= 1e-6 * std::abs(high)) high += high == 0 ? 1 : std::abs(high) / 10;
  }
  /// Widens the range to the next ticks. The 1e-9, here and below, keeps rounding errors from adding or
  /// losing a tick.
  void extend_to_ticks() {
    const double unit = tick_step();
    low = std::floor(low / unit + 1e-9) * unit;
    high = std::ceil(high / unit - 1e-9) * unit;
  }
  std::vector<double> ticks(double least_step) const {
    const double unit = std::max(tick_step(), least_step);
    std::vector<double> values;
    for (auto i = std::llround(std::ceil(low / unit - 1e-9)); i * unit <= high + unit * 1e-9; ++i) {
      values.push_back(i * unit);
    }
    return values;
  }
  double pixel(double value) const { return std::lerp(first, last, (value - low) / (high - low)); }
};

bool is_finite(Point point) {
  return std::isfinite(point.x) && std::isfinite(point.y);
}

void draw_axes(Figure& figure, const Axis& x, const Axis& y, bool has_integer_x) {
  for (const double value : x.ticks(has_integer_x ? 1 : 0)) {
    figure.marks.emplace_back(Line{{{x.pixel(value), y.first}, {x.pixel(value), y.last}}, grid_colour});
    figure.marks.emplace_back(Text{{x.pixel(value), y.first + 12}, fmt::format("{:.6g}", value), middle, 11});
  }
  for (const double value : y.ticks(0)) {
    figure.marks.emplace_back(Line{{{x.first, y.pixel(value)}, {x.last, y.pixel(value)}}, grid_colour});
    figure.marks.emplace_back(Text{{x.first - 6, y.pixel(value)}, fmt::format("{:.4g}", value), end, 11});
  }
  figure.marks.emplace_back(Line{{{x.first, y.last}, {x.first, y.first}, {x.last, y.first}}, 0x888888});
}

void draw_series(Figure& figure, const Plot::Series& series, const Axis& x, const Axis& y) {
  Line line{{}, series.colour, series.width};
  for (const Point point : series.points) {
    if (is_finite(point)) line.points.push_back({x.pixel(point.x), y.pixel(point.y)});
  }
  if (series.is_scatter || line.points.size() == 1) {
    for (const Point point : line.points) {
      figure.marks.emplace_back(Line{{point}, series.colour, series.is_scatter ? series.width : 3});
    }
  } else if (!line.points.empty()) {
    figure.marks.emplace_back(std::move(line));
  }
}

void draw_legend(Figure& figure, const Plot& plot, Point top_right) {
  constexpr double entry_width = 92;
  const bool is_beside = plot.legend_width > 0;
  const auto named = std::ranges::count_if(plot.series, [](const auto& one) { return !one.name.empty(); });
  // Beside the axes the entries form a column, and above them a row that ends at their right edge.
  Point at =
      is_beside ? Point{top_right.x + 14, top_right.y + 6} : Point{top_right.x + 8 - named * entry_width, 16};
  for (const Plot::Series& series : plot.series) {
    if (series.name.empty()) continue;
    figure.marks.emplace_back(Figure::Patch{{at.x, at.y - 2}, 14, 4, series.colour});
    figure.marks.emplace_back(Text{{at.x + 19, at.y}, series.name, start, 11});
    at = is_beside ? Point{at.x, at.y + 20} : Point{at.x + entry_width, at.y};
  }
}

}  // namespace

Figure Plot::draw(int width, int height) const {
  // The margins leave room for the title, and for the labels of the ticks and of the axes.
  Axis x{58, width - 18.0 - legend_width};
  Axis y{height - 44.0, 36};
  for (const Series& one : series) {
    for (const Point point : one.points) {
      if (!is_finite(point)) continue;
      x.include(point.x);
      y.include(point.y);
    }
  }
  for (Axis* axis : {&x, &y}) {
    if (is_unit_square) *axis = {axis->first, axis->last, 0, 1};
    axis->ensure_some_length();
  }
  y.extend_to_ticks();

  Figure figure{width, height, {Text{{x.first, 16}, title, start, 14, 0x111111}}};
  figure.marks.emplace_back(Text{{(x.first + x.last) / 2, y.first + 30}, x_label, middle});
  if (!y_label.empty())
    figure.marks.emplace_back(Text{{16, (y.first + y.last) / 2}, y_label, middle, 12, 0x333333, true});
  draw_axes(figure, x, y, !is_unit_square);
  for (const Series& one : series) {
    draw_series(figure, one, x, y);
  }
  draw_legend(figure, *this, {x.last, y.last});
  return figure;
}

}  // namespace yoke
