#include "data/read/drawn_shapes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "data/geometry/outlines.h"

namespace yoke {
namespace {

constexpr double radians_per_degree = std::numbers::pi / 180;
constexpr double farthest_pixel = 1e9;

DrawnPoints turned_about(std::array<double, 2> centre, DrawnPoints offsets, double degrees) {
  const double cosine = std::cos(degrees * radians_per_degree);
  const double sine = std::sin(degrees * radians_per_degree);
  for (auto& point : offsets) {
    const auto [x, y] = point;
    point = {centre[0] + x * cosine - y * sine, centre[1] + x * sine + y * cosine};
  }
  return offsets;
}

DrawnPoints drawn_points(const Polygon& polygon) {
  DrawnPoints points;
  points.reserve(polygon.size());
  for (const auto& [x, y] : polygon) points.push_back({x, y});
  return points;
}

/// Makes one outline of the pieces of each object, in the place of its first piece.
void join_groups(std::vector<DrawnShape>& shapes) {
  std::map<std::pair<std::string, std::string>, std::pair<size_t, std::vector<Polygon>>> objects;
  std::vector<DrawnShape> kept;
  for (DrawnShape& shape : shapes) {
    if (shape.is_outline && !shape.group.empty() && shape.fault.empty() && shape.points.size() >= 3) {
      auto& [first, pieces] = objects[{shape.label, shape.group}];
      Polygon& piece = pieces.emplace_back();
      for (const auto& [x, y] : shape.points) {
        piece.push_back({static_cast<float>(std::clamp(x, -farthest_pixel, farthest_pixel)),
                         static_cast<float>(std::clamp(y, -farthest_pixel, farthest_pixel))});
      }
      if (pieces.size() > 1) continue;
      first = kept.size();
    }
    kept.push_back(std::move(shape));
  }
  for (auto& [name, object] : objects) {
    if (object.second.size() > 1)
      kept[object.first].points = drawn_points(join_polygons(std::move(object.second)));
  }
  shapes = std::move(kept);
}

Extent drawn_extent(const DrawnPoints& points, int axis) {
  const auto [low, high] = std::ranges::minmax(points, {}, [&](const auto& point) { return point.at(axis); });
  return {low.at(axis), high.at(axis)};
}

void use_corners(DrawnShape& box) {
  const auto [left, right] = drawn_extent(box.points, 0);
  const auto [top, bottom] = drawn_extent(box.points, 1);
  box.points = {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
  box.is_outline = true;
}

}  // namespace

DrawnPoints rotated_corners(std::array<double, 2> centre, std::array<double, 2> radii, double degrees) {
  const auto [x, y] = radii;
  return turned_about(centre, {{-x, -y}, {x, -y}, {x, y}, {-x, y}}, degrees);
}

DrawnPoints ellipse_outline(std::array<double, 2> centre, std::array<double, 2> radii, double degrees) {
  // Each corner is the ellipse's farthest point in one of these directions, which include the image's axes.
  constexpr int corners = 32;
  DrawnPoints offsets;
  for (int corner = 0; corner < corners; ++corner) {
    const double direction = (corner * 360.0 / corners - degrees) * radians_per_degree;
    const double angle = std::atan2(radii[1] * std::sin(direction), radii[0] * std::cos(direction));
    offsets.push_back({radii[0] * std::cos(angle), radii[1] * std::sin(angle)});
  }
  return turned_about(centre, std::move(offsets), degrees);
}

void add_shape(const DrawnShape& shape, int class_id, ImageSize size, LabelFile& file) {
  require(shape.fault.empty(), "{}", shape.fault);
  require(!shape.label.empty(), "it has no label");
  require(shape.points.size() >= (shape.is_outline ? 3 : 2), "it has too few points");
  const std::array<double, 2> sides{static_cast<double>(size.width), static_cast<double>(size.height)};
  std::array<Extent, 2> extents{};
  for (int axis = 0; axis < 2; ++axis) {
    const auto [low, high] = drawn_extent(shape.points, axis);
    require(low > -farthest_pixel && high < farthest_pixel, "it lies far outside the image");
    extents.at(axis) = {low / sides.at(axis), high / sides.at(axis)};
  }
  const Label label = clipped_label(class_id, extents[0], extents[1]);
  require(extents[0].high * sides[0] > 1.1 || extents[1].high * sides[1] > 1.1,
          "coordinates must be in pixels, not fractions of the image");
  Polygon polygon;
  if (shape.is_outline) {
    polygon.reserve(shape.points.size());
    for (const auto& [x, y] : shape.points)
      polygon.push_back({static_cast<float>(x / sides[0]), static_cast<float>(y / sides[1])});
  }
  file.add(label, std::move(polygon));
  if (shape.is_difficult) file.mark_difficult();
}

void add_drawn_shape(DrawnShape shape, const std::string& file, const LabelScheme& scheme, ImageSize size,
                     LabelFile& labels) {
  // Among rotated boxes, an upright one is one whose angle is zero.
  if (scheme.wanted == LabelKind::rotated_box && !shape.is_outline && shape.points.size() >= 2)
    use_corners(shape);
  const int id = scheme.id_of(shape.label);
  // Points and lines are often named after parts of objects, and so are not classes.
  if (id < 0 && shape.fault.empty() && !shape.label.empty())
    LabelScheme::refuse_name(shape.place, shape.label);
  try {
    add_shape(shape, id, size, labels);
  } catch (const InputError& error) {
    labels.reject(file, shape.place, "shape", error);
  }
}

DrawnPoints mask_outline(const Mask& mask) {
  require(!mask.runs.empty(), "its mask is empty");
  return drawn_points(polygon_of(mask));
}

LabelFile labels_of_shapes(std::vector<DrawnShape> shapes, const std::string& file, const LabelScheme& scheme,
                           ImageSize stated, ImageSize actual) {
  LabelFile labels(scheme);
  if (stated.width > 0 && stated.height > 0) actual = labels.stated_size = stated;
  join_groups(shapes);
  // Beside outlines, a rectangle is the outline of something rectangular. Boxes alone are for detection.
  const auto is_outline = [](const DrawnShape& shape) { return shape.is_outline && shape.fault.empty(); };
  if (scheme.wanted == LabelKind::polygon && std::ranges::any_of(shapes, is_outline)) {
    for (DrawnShape& shape : shapes) {
      if (!shape.is_outline && shape.points.size() >= 2) use_corners(shape);
    }
  }
  for (DrawnShape& shape : shapes) add_drawn_shape(std::move(shape), file, scheme, actual, labels);
  return labels;
}

}  // namespace yoke
