// Plane geometry, in double precision.
#pragma once

#include <opencv2/core/types.hpp>

#include <array>
#include <span>
#include <vector>

#include "data/geometry/labels.h"

namespace yoke {

/// A `Polygon` while it is computed with.
using Contour = std::vector<cv::Point2d>;

Contour to_contour(const Polygon& polygon);
Polygon to_polygon(const Contour& contour);
cv::Rect2d bounds_of(const Contour& contour);
double area_of(const Contour& contour);

/// The (a, b, c) of the points where a x + b y + c is not negative.
using HalfPlane = cv::Vec3d;

/// Negative if the point is outside.
inline double margin_to(const HalfPlane& plane, const cv::Point2d& point) {
  return plane[0] * point.x + plane[1] * point.y + plane[2];
}

/// The four whose intersection is the rectangle.
std::array<HalfPlane, 4> half_planes_of(const cv::Rect2d& rectangle);

/// The part of a contour within all the half-planes, by the Sutherland-Hodgman algorithm. If a concave
/// contour falls into pieces, edges along the boundary join them; those edges enclose no area.
Contour clipped(Contour contour, std::span<const HalfPlane> planes);

}  // namespace yoke
