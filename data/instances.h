// The objects in one image, whether labelled or predicted.
//
//   Instances found = predictor.predict(images)[0];
//   found.keep([&](size_t i) { return found.scores[i] > 0.5; });
//   found.transform([](double x, double y) { return Position{x - 100, y}; });
//   found.clip(320, 240);
//   for (size_t i = 0; i < found.size(); ++i) use(found.classes[i], found.boxes[i]);
//
// Predictions and ground truth are in the image's pixels. The labels of a `Batch` are in fractions of their
// image.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "data/bounding_box.h"
#include "data/geometry/labels.h"
#include "data/geometry/mask.h"
#include "data/unlabelled.h"

namespace yoke {

struct Position {
  double x, y;
};

struct Instances {
  std::vector<int> classes{};
  std::vector<BoundingBox> boxes{};

  // Each of the other lists is either empty, or has an entry for every object.

  std::vector<float> scores{};
  /// An object that has only a box has an empty polygon.
  std::vector<Polygon> polygons{};
  /// Predicted masks, or polygons that have been drawn for the loss.
  std::vector<Mask> masks{};
  std::vector<std::vector<Keypoint>> keypoints{};
  /// In radians, from the x axis towards the y axis. A box is rotated by its angle about its centre.
  std::vector<float> angles{};
  /// Pascal VOC's flag. A difficult object counts neither for nor against a score.
  std::vector<bool> difficult{};
  /// From a tracker: an object keeps its id from frame to frame.
  std::vector<int64_t> ids{};

  /// Where labels say nothing. These belong to no object, so they stay when objects are removed.
  std::vector<UnlabelledRegion> unlabelled{};

  /// The bytes of a prediction that has a class, a box and a score.
  static constexpr size_t detection_bytes = sizeof(int) + sizeof(BoundingBox) + sizeof(float);

  /// In fractions of the image, as the labels are.
  static Instances of(std::span<const Label> labels);

  size_t size() const { return classes.size(); }
  bool empty() const { return classes.empty(); }
  bool is_difficult(size_t index) const { return !difficult.empty() && difficult[index]; }
  /// An object's class and box, with the box in fractions of an image of this size.
  Label label(size_t index, double width = 1, double height = 1) const;

  /// Adds a labelled object. Its entries in the other lists that are in use are zero or empty.
  void add(int class_id, const BoundingBox& box, Polygon polygon = {});
  /// Where only one of the two has a list, the other's objects get zero or empty entries.
  void append(const Instances& other);

  /// Moves every point by `map`, which takes an x and a y and returns a `Position`. A box becomes the box
  /// around its moved corners. A rotated box follows its own axes instead. Masks can only be moved and
  /// scaled.
  template <class Map>
  void transform(const Map& map);
  /// From the pixels of an image to fractions of it. Boxes are rounded to the precision of a `Label`.
  void normalize(double width, double height);
  /// Cuts boxes and polygons to an image of this size, and hides the keypoints outside it. Rotated boxes stay
  /// whole, since cutting would not leave a rectangle, and so do masks. No object is removed.
  void clip(double width, double height);
  /// Keeps the objects whose index satisfies `is_kept`, in their order.
  template <class Predicate>
  void keep(const Predicate& is_kept) {
    std::vector<bool> mask(size());
    for (size_t i = 0; i < size(); ++i) mask[i] = is_kept(i);
    keep_where(mask);
  }

  /// Calls `visit` with each list in turn of one or more Instances, so that code which treats all lists alike
  /// need not name them.
  template <class Visit, class... All>
  static void for_each_list(const Visit& visit, All&... all) {
    visit(all.classes...);
    visit(all.boxes...);
    visit(all.scores...);
    visit(all.polygons...);
    visit(all.masks...);
    visit(all.keypoints...);
    visit(all.angles...);
    visit(all.difficult...);
    visit(all.ids...);
  }

  bool operator==(const Instances&) const = default;

 private:
  void keep_where(const std::vector<bool>& mask);
  /// Moves the corners of polygons and regions, the keypoints and the grids of masks.
  template <class Map>
  void move_points(const Map& map);
  template <class Map>
  static void move_rotated_box(const Map& map, BoundingBox& box, float& angle);
};

/// Whether a prediction is no mistake even if it finds no object: its class is unlabelled in the whole image,
/// or at least half of its box lies in a crowd of its class or in an ignored object.
bool is_excused(const Instances& ground_truth, const Instances& predictions, size_t predicted);

template <class Map>
void Instances::transform(const Map& map) {
  move_points(map);
  for (size_t i = 0; i < size(); ++i) {
    BoundingBox& box = boxes[i];
    if (!angles.empty()) {
      move_rotated_box(map, box, angles[i]);
      continue;
    }
    const std::array<Position, 4> corners{map(box.left, box.top), map(box.right, box.top),
                                          map(box.left, box.bottom), map(box.right, box.bottom)};
    const auto [left, right] = std::ranges::minmax(corners, {}, &Position::x);
    const auto [top, bottom] = std::ranges::minmax(corners, {}, &Position::y);
    box = {left.x, top.y, right.x, bottom.y};
  }
}

template <class Map>
void Instances::move_points(const Map& map) {
  const auto move_point = [&](float& x, float& y) {
    const Position moved = map(x, y);
    x = static_cast<float>(moved.x);
    y = static_cast<float>(moved.y);
  };
  for (Polygon& polygon : polygons) {
    for (auto& corner : polygon) move_point(corner[0], corner[1]);
  }
  for (UnlabelledRegion& region : unlabelled) {
    for (auto& corner : region.outline) move_point(corner[0], corner[1]);
  }
  for (std::vector<Keypoint>& points : keypoints) {
    for (Keypoint& point : points) move_point(point.x, point.y);
  }
  for (Mask& mask : masks) {
    MaskGrid& grid = mask.grid;
    if (grid.columns == 0 || grid.rows == 0) continue;
    const Position first = map(grid.left, grid.top);
    const Position last =
        map(grid.left + grid.columns * grid.cell_width, grid.top + grid.rows * grid.cell_height);
    grid = {grid.columns,
            grid.rows,
            first.x,
            first.y,
            (last.x - first.x) / grid.columns,
            (last.y - first.y) / grid.rows};
  }
}

template <class Map>
void Instances::move_rotated_box(const Map& map, BoundingBox& box, float& angle) {
  const Position centre = map(box.centre_x(), box.centre_y());
  const auto moved_axis = [&](double x, double y) {
    const Position end = map(box.centre_x() + x / 2, box.centre_y() + y / 2);
    return Position{2 * (end.x - centre.x), 2 * (end.y - centre.y)};
  };
  const Position width = moved_axis(box.width() * std::cos(angle), box.width() * std::sin(angle));
  const Position height = moved_axis(-box.height() * std::sin(angle), box.height() * std::cos(angle));
  box = BoundingBox::around(centre.x, centre.y, std::hypot(width.x, width.y), std::hypot(height.x, height.y));
  angle = static_cast<float>(std::atan2(width.y, width.x));
}

}  // namespace yoke
