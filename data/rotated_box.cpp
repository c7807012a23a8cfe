#include "data/rotated_box.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <limits>
#include <numbers>

namespace yoke {
namespace {

/// The smallest rectangle around the points whose width lies along a unit vector. Its angle is left at 0.
RotatedBox rectangle_along(const Polygon& points, Position direction) {
  const auto [cosine, sine] = direction;
  constexpr double far = std::numeric_limits<double>::infinity();
  BoundingBox turned{far, far, -far, -far};
  for (const auto& [x, y] : points) {
    const double along = x * cosine + y * sine;
    const double across = y * cosine - x * sine;
    turned = {std::min(turned.left, along), std::min(turned.top, across), std::max(turned.right, along),
              std::max(turned.bottom, across)};
  }
  return {turned.centre_x() * cosine - turned.centre_y() * sine,
          turned.centre_x() * sine + turned.centre_y() * cosine, turned.width(), turned.height()};
}

}  // namespace

// One side of the smallest rectangle lies along a side of the convex hull. cv::minAreaRect works in float32,
// and takes several times as long for the quadrilaterals that most labels are.
RotatedBox RotatedBox::enclosing(const Polygon& points) {
  Position best_direction{1, 0};
  RotatedBox best = rectangle_along(points, best_direction);
  const auto try_side = [&](const auto& from, const auto& to) {
    const Position side{static_cast<double>(to[0]) - from[0], static_cast<double>(to[1]) - from[1]};
    const double length = std::sqrt(side.x * side.x + side.y * side.y);
    if (length == 0) return;
    const Position direction{side.x / length, side.y / length};
    const RotatedBox box = rectangle_along(points, direction);
    if (box.width * box.height >= best.width * best.height) return;
    best = box;
    best_direction = direction;
  };
  if (points.size() <= 4) {
    for (size_t from = 0; from < points.size(); ++from) {
      for (size_t to = 0; to < from; ++to) try_side(points[from], points[to]);
    }
  } else {
    std::vector<cv::Vec2f> hull;
    cv::convexHull(
        cv::Mat(static_cast<int>(points.size()), 1, CV_32FC2, const_cast<float*>(points[0].data())), hull);
    for (size_t i = 0; i < hull.size(); ++i) try_side(hull[i], hull[(i + 1) % hull.size()]);
  }
  best.angle = std::atan2(best_direction.y, best_direction.x);
  return best.canonical();
}

RotatedBox RotatedBox::enclosing(const Polygon& points, double angle) {
  RotatedBox box = rectangle_along(points, {std::cos(angle), std::sin(angle)});
  box.angle = angle;
  return box;
}

RotatedBox RotatedBox::of(const Instances& objects, size_t index) {
  if (!objects.polygons.empty() && !objects.polygons[index].empty())
    return enclosing(objects.polygons[index]);
  const BoundingBox& box = objects.boxes[index];
  return {box.centre_x(), box.centre_y(), box.width(), box.height(),
          objects.angles.empty() ? 0 : objects.angles[index]};
}

RotatedBox RotatedBox::canonical() const {
  constexpr double pi = std::numbers::pi;
  RotatedBox box = width >= height ? *this : RotatedBox{x, y, height, width, angle + pi / 2};
  box.angle -= pi * std::floor(box.angle / pi + 0.25);
  return box;
}

std::array<Position, 4> RotatedBox::corners() const {
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  const auto corner = [&](double along, double across) {
    return Position{x + along * width * cosine - across * height * sine,
                    y + along * width * sine + across * height * cosine};
  };
  return {corner(0.5, 0.5), corner(0.5, -0.5), corner(-0.5, -0.5), corner(-0.5, 0.5)};
}

Polygon RotatedBox::polygon() const {
  Polygon points;
  for (const Position& corner : corners())
    points.push_back({static_cast<float>(corner.x), static_cast<float>(corner.y)});
  return points;
}

BoundingBox RotatedBox::bounds() const {
  const double cosine = std::abs(std::cos(angle));
  const double sine = std::abs(std::sin(angle));
  return BoundingBox::around(x, y, width * cosine + height * sine, width * sine + height * cosine);
}

}  // namespace yoke
