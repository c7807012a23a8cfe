#pragma once

#include <array>

#include "data/geometry/labels.h"
#include "graph/batch_shape.h"

namespace yoke {

/// The picture that an image's labels were measured on. It may be a resized copy, or the image as it is
/// stored, before its EXIF orientation.
struct LabelFrame {
  /// In fractions of a picture.
  using Point = std::array<float, 2>;

  /// Zero if the labels state none.
  ImageSize size;
  /// EXIF's number for the turn that makes this picture the one that is shown.
  int orientation = 1;

  Point to_shown(Point point) const { return mirrored(transposed(point)); }
  Point from_shown(Point point) const { return transposed(mirrored(point)); }
  Label to_shown(const Label& label) const {
    const Point centre = to_shown(Point{label.x, label.y});
    const Point sides = transposed({label.width, label.height});
    return {label.class_id, centre[0], centre[1], sides[0], sides[1]};
  }

 private:
  Point transposed(Point point) const { return orientation > 4 ? Point{point[1], point[0]} : point; }
  Point mirrored(Point point) const {
    const int turn = (orientation - 1) % 4;
    return {turn == 1 || turn == 2 ? 1 - point[0] : point[0], turn >= 2 ? 1 - point[1] : point[1]};
  }
};

}  // namespace yoke
