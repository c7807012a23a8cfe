#include "data/augment/layer.h"

#include <algorithm>
#include <cmath>

#include "data/rotated_box.h"

namespace yoke {
namespace {

/// Whether a ray to the right of `point` crosses the edge.
bool crosses(const cv::Point2d& point, const cv::Point2d& from, const cv::Point2d& to) {
  return (from.y > point.y) != (to.y > point.y) &&
         point.x < from.x + (to.x - from.x) * (point.y - from.y) / (to.y - from.y);
}

}  // namespace

LayerView::LayerView(const ImageLayer& layer, cv::Size frame) : to_frame_(layer.to_frame) {
  std::ranges::copy(half_planes_of(layer.window), limits_.begin());
  // A point lands at (u / w, v / w), where u, v and w are its products with the matrix's rows. So the frame's
  // sides, such as u <= width * w, are half-planes of the image too.
  const auto row = [&](int i) { return cv::Vec3d(to_frame_(i, 0), to_frame_(i, 1), to_frame_(i, 2)); };
  limits_[4] = row(0);
  limits_[5] = frame.width * row(2) - row(0);
  limits_[6] = row(1);
  limits_[7] = frame.height * row(2) - row(1);
  visible_ = clipped({{0, 0}, {1, 0}, {1, 1}, {0, 1}}, limits_);
  if (layer.window.empty() || !(area_of(project(visible_)) > 1e-3)) visible_.clear();
}

Contour LayerView::project(Contour contour) const {
  for (cv::Point2d& point : contour) {
    const cv::Vec3d seen = to_frame_ * cv::Vec3d(point.x, point.y, 1);
    point = {seen[0] / seen[2], seen[1] / seen[2]};
  }
  return contour;
}

std::optional<cv::Point2d> LayerView::shown_point(cv::Point2d point) const {
  const auto is_within = [&](const HalfPlane& limit) { return margin_to(limit, point) >= 0; };
  if (!std::ranges::all_of(limits_, is_within)) return std::nullopt;
  const cv::Vec3d seen = to_frame_ * cv::Vec3d(point.x, point.y, 1);
  return cv::Point2d(seen[0] / seen[2], seen[1] / seen[2]);
}

Polygon LayerView::shown_rectangle(const Polygon& polygon) const {
  const Contour whole = to_contour(polygon);
  const Contour part = clipped(whole, limits_);
  Polygon shown = to_polygon(project(part));
  const auto is_behind_camera = [&](const cv::Point2d& point) {
    return (to_frame_ * cv::Vec3d(point.x, point.y, 1))[2] <= 0;
  };
  if (part == whole || part.empty() || std::ranges::any_of(whole, is_behind_camera)) return shown;
  return RotatedBox::enclosing(shown, RotatedBox::enclosing(to_polygon(project(whole))).angle).polygon();
}

// Clipping would join the pieces of a concave polygon along the limits, and those joins would widen the box.
// So this bounds the ends of the visible part of each edge, and the corners of the view that the polygon
// encloses.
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
    for (const HalfPlane& limit : limits_) {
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
