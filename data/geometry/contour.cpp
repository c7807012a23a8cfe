#include "data/geometry/contour.h"

#include <algorithm>
#include <cmath>

namespace yoke {

Contour to_contour(const Polygon& polygon) {
  Contour contour;
  contour.reserve(polygon.size());
  for (const auto& corner : polygon) contour.emplace_back(corner[0], corner[1]);
  return contour;
}

Polygon to_polygon(const Contour& contour) {
  Polygon polygon;
  polygon.reserve(contour.size());
  for (const cv::Point2d& corner : contour)
    polygon.push_back({static_cast<float>(corner.x), static_cast<float>(corner.y)});
  return polygon;
}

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

std::array<HalfPlane, 4> half_planes_of(const cv::Rect2d& rectangle) {
  return {{{1, 0, -rectangle.x}, {-1, 0, rectangle.br().x}, {0, 1, -rectangle.y}, {0, -1, rectangle.br().y}}};
}

Contour clipped(Contour contour, std::span<const HalfPlane> planes) {
  Contour kept;
  for (const HalfPlane& plane : planes) {
    kept.clear();
    for (size_t i = 0; i < contour.size(); ++i) {
      const cv::Point2d from = contour[i];
      const cv::Point2d to = contour[(i + 1) % contour.size()];
      const double before = margin_to(plane, from);
      const double after = margin_to(plane, to);
      if (before >= 0) kept.push_back(from);
      if ((before >= 0) != (after >= 0)) kept.push_back(from + (to - from) * (before / (before - after)));
    }
    std::swap(contour, kept);
  }
  return contour;
}

}  // namespace yoke
