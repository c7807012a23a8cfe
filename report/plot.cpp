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

/// Data from `low` to `high`, at pixels from `first` to `last`.
struct Axis {
  double first, last;
  double low = INFINITY, high = -INFINITY;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  /// Of 1, 2 or 5 times a power of ten.
  double step() const {
    const double power = std::pow(10, std::floor(std::log10((high - low) / 4)));
    const double multiple = (high - low) / 4 / power;
    return power * (multiple >= 5 ? 5 : multiple >= 2 ? 2 : 1);
  }
  /// Gives an axis of one value, or of none, some length.
  void settle() {
    if (low > high) low = high = 0;
    if (high - low <= 1e-6 * std::abs(high)) high += high == 0 ? 1 : std::abs(high) / 10;
  }
  void round_out() {
    const double unit = step();
    low = std::floor(low / unit + 1e-9) * unit;
    high = std::ceil(high / unit - 1e-9) * unit;
  }
  std::vector<double> ticks(double least_step) const {
    const double unit = std::max(step(), least_step);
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

void draw_axes(Figure& figure, const Axis& x, const Axis& y, bool counts_across) {
  for (const double value : x.ticks(counts_across ? 1 : 0)) {
    figure.marks.emplace_back(Line{{{x.pixel(value), y.first}, {x.pixel(value), y.last}}, grid_colour});
    figure.marks.emplace_back(Text{{x.pixel(value), y.first + 12}, fmt::format("{:.6g}", value), middle, 11});
  }
  for (const double value : y.ticks(0)) {
    figure.marks.emplace_back(Line{{{x.first, y.pixel(value)}, {x.last, y.pixel(value)}}, grid_colour});
    figure.marks.emplace_back(Text{{x.first - 6, y.pixel(value)}, fmt::format("{:.4g}", value), end, 11});
  }
  figure.marks.emplace_back(Line{{{x.first, y.last}, {x.first, y.first}, {x.last, y.first}}, 0x888888});
}

void draw_legend(Figure& figure, const Plot& plot, Point corner) {
  constexpr double entry_width = 92;
  const bool is_beside = plot.legend_width > 0;
  const auto named = std::ranges::count_if(plot.series, [](const auto& one) { return !one.name.empty(); });
  Point at = is_beside ? Point{corner.x + 14, corner.y + 6} : Point{corner.x + 8 - named * entry_width, 16};
  for (const Plot::Series& series : plot.series) {
    if (series.name.empty()) continue;
    figure.marks.emplace_back(Figure::Patch{{at.x, at.y - 2}, 14, 4, series.colour});
    figure.marks.emplace_back(Text{{at.x + 19, at.y}, series.name, start, 11});
    at = is_beside ? Point{at.x, at.y + 20} : Point{at.x + entry_width, at.y};
  }
}

}  // namespace

Figure Plot::draw(int width, int height) const {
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
    axis->settle();
  }
  y.round_out();

  Figure figure{width, height, {Text{{x.first, 16}, title, start, 14, 0x111111}}};
  figure.marks.emplace_back(Text{{(x.first + x.last) / 2, y.first + 30}, across, middle});
  if (!up.empty())
    figure.marks.emplace_back(Text{{16, (y.first + y.last) / 2}, up, middle, 12, 0x333333, true});
  draw_axes(figure, x, y, !is_unit_square);
  for (const Series& one : series) {
    Line line{{}, one.colour, one.width};
    for (const Point point : one.points) {
      if (is_finite(point)) line.points.push_back({x.pixel(point.x), y.pixel(point.y)});
    }
    if (one.is_dots || line.points.size() == 1) {
      for (const Point point : line.points) {
        figure.marks.emplace_back(Line{{point}, one.colour, one.is_dots ? one.width : 3});
      }
    } else if (!line.points.empty()) {
      figure.marks.emplace_back(std::move(line));
    }
  }
  draw_legend(figure, *this, {x.last, y.last});
  return figure;
}

}  // namespace yoke
