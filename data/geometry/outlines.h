// From masks to polygons.
#pragma once

#include <vector>

#include "data/geometry/labels.h"
#include "data/geometry/mask.h"

namespace yoke {

/// Enough to make a straight line of a diagonal of steps.
constexpr double usual_tolerance = 0.75;

struct Outlines {
  /// In the coordinates that the mask's grid is placed in.
  std::vector<Polygon> parts, holes;
};

/// The borders of a mask, along the sides of its cells. A border may stray from those by `tolerance` cells,
/// which turns steps into slopes. The work grows with the number of runs, and not with the area.
Outlines outlines_of(const Mask& mask, double tolerance = usual_tolerance);

/// One polygon that covers what the pieces do by the even-odd rule, as a line of a YOLO label file must. It
/// runs along short joins between the pieces in both directions, so those enclose nothing.
Polygon join_polygons(std::vector<Polygon> pieces);
/// The same for all the parts and holes of a mask.
Polygon polygon_of(const Mask& mask, double tolerance = usual_tolerance);

}  // namespace yoke
