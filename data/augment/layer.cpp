#include "data/augment/layer.h"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

double margin_to(const cv::Vec3d& limit, const cv::Point2d& point) {
  return limit[0] * point.x + limit[1] * point.y + limit[2];
}

/// Whether a ray to the right of `point` crosses the edge.
bool crosses(const cv::Point2d& point, const cv::Point2d& from, const cv::Point2d& to) {
  return (from.y > point.y) != (to.y > point.y) &&
         point.x < from.x + (to.x - from.x) * (point.y - from.y) / (to.y - from.y);
}

}  // namespace

cv::Rect2d bounds_of(const Contour& contour) {
  if (contour.empty()) return {};
  const auto [left, right] = std::ranges::minmax(contour, {}, &cv::Point2d::x);
  const auto [top, bottom] = std::ranges::minmax(contour, {}, &cv::Point2d::y);
  return {cv::Point2d(left.x, top.y), cv::Point2d(right.x, bottom.y)};
}

double area_of(const Contour& contour) {
  double twice = 0;
  for (size_t i = 0; i < contour.size(); ++i) twice += contour[i].cross(contour[(i + 1) % contour.size()]);
  return std::abs(twice) / 2;
}

Contour to_contour(const Polygon& polygon) {
  Contour contour;
  contour.reserve(polygon.size());
  for (const auto& point : polygon) contour.emplace_back(point[0], point[1]);
  return contour;
}

LayerView::LayerView(const ImageLayer& layer, cv::Size frame) : to_frame_(layer.to_frame) {
  const cv::Rect2d& window = layer.window;
  const auto row = [&](int i) { return cv::Vec3d(to_frame_(i, 0), to_frame_(i, 1), to_frame_(i, 2)); };
  limits_ = {{{1, 0, -window.x},
              {-1, 0, window.br().x},
              {0, 1, -window.y},
              {0, -1, window.br().y},
              row(0),
              frame.width * row(2) - row(0),
              row(1),
              frame.height * row(2) - row(1)}};
  visible_ = clip({{0, 0}, {1, 0}, {1, 1}, {0, 1}});
  if (window.empty() || !(area_of(project(visible_)) > 1e-3)) visible_.clear();
}

Contour LayerView::clip(Contour contour) const {
  Contour kept;
  for (const cv::Vec3d& limit : limits_) {
    kept.clear();
    for (size_t i = 0; i < contour.size(); ++i) {
      const cv::Point2d from = contour[i];
      const cv::Point2d to = contour[(i + 1) % contour.size()];
      const double before = margin_to(limit, from);
      const double after = margin_to(limit, to);
      if (before >= 0) kept.push_back(from);
      if ((before >= 0) != (after >= 0)) kept.push_back(from + (to - from) * (before / (before - after)));
    }
    std::swap(contour, kept);
  }
  return contour;
}

Contour LayerView::project(Contour contour) const {
  for (cv::Point2d& point : contour) {
    const cv::Vec3d seen = to_frame_ * cv::Vec3d(point.x, point.y, 1);
    point = {seen[0] / seen[2], seen[1] / seen[2]};
  }
  return contour;
}

// `clip` would join the pieces of a concave contour along the limits, and those joins would widen the box.
cv::Rect2d LayerView::box_around(std::span<const std::array<float, 2>> polygon) const {
  if (visible_.empty()) return {};
  Contour ends;
  unsigned enclosed_corners = 0;
  cv::Point2d to(polygon.back()[0], polygon.back()[1]);
  for (const auto& point : polygon) {
    const cv::Point2d from = to;
    to = {point[0], point[1]};
    double enters = 0;
    double leaves = 1;
    for (const cv::Vec3d& limit : limits_) {
      const double before = margin_to(limit, from);
      const double after = margin_to(limit, to);
      if (before < 0) enters = std::max(enters, after < 0 ? 2 : before / (before - after));
      if (after < 0 && before >= 0) leaves = std::min(leaves, before / (before - after));
    }
    if (enters <= leaves) ends.insert(ends.end(), {from + (to - from) * enters, from + (to - from) * leaves});
    for (size_t i = 0; i < visible_.size(); ++i)
      enclosed_corners ^= crosses(visible_[i], from, to) ? 1U << i : 0;
  }
  for (size_t i = 0; i < visible_.size(); ++i) {
    if ((enclosed_corners >> i & 1) != 0) ends.push_back(visible_[i]);
  }
  return bounds_of(project(std::move(ends)));
}

}  // namespace yoke
