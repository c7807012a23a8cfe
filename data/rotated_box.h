// Rectangles at any angle.
//
//   const RotatedBox box = RotatedBox::enclosing(polygon);  // in pixels, since fractions would skew it
//   for (const Position& corner : box.corners()) use(corner);
#pragma once

#include <array>
#include <span>

#include "data/instances.h"

namespace yoke {

struct RotatedBox {
  /// The centre and the sides.
  double x = 0, y = 0, width = 0, height = 0;
  /// The direction of the width, in radians from the x axis towards the y axis.
  double angle = 0;

  /// The rectangle of least area around the points, in the form that `canonical` gives.
  static RotatedBox enclosing(const Polygon& points);
  /// The smallest rectangle at this angle around the points.
  static RotatedBox enclosing(const Polygon& points, double angle);
  /// One of the objects, which are in pixels. Labels have a polygon, and predictions a box and an angle.
  static RotatedBox of(const Instances& objects, size_t index);

  /// The same rectangle with the longer side as its width, and an angle in [-pi/4, 3 pi/4).
  RotatedBox canonical() const;
  /// In Ultralytics' order, which starts at the far end of both sides.
  std::array<Position, 4> corners() const;
  Polygon polygon() const;
  /// The upright box around it.
  BoundingBox bounds() const;
};

}  // namespace yoke
