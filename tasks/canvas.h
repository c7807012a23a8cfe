#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "data/instances.h"

namespace yoke {

/// An image that a task draws on, in the coordinates of its objects. The canvas chooses the colour of each
/// class, the width of lines and the font; report/ implements it. Shapes may reach beyond the image.
class Canvas {
 public:
  virtual ~Canvas() = default;

  virtual void rectangle(const BoundingBox& box, int class_id) = 0;
  /// A closed line through the corners.
  virtual void outline(const Polygon& polygon, int class_id) = 0;
  /// Tints the inside of a polygon, so that the image still shows.
  virtual void tint(const Polygon& polygon, int class_id) = 0;
  /// The same for the non-zero pixels of a mask, whose rows are `mask_width` long. It is stretched over
  /// `area`.
  virtual void tint(const BoundingBox& area, std::span<const uint8_t> mask, int mask_width, int class_id) = 0;

  // For keypoints and their skeleton. Colours are numbered as classes are.
  virtual void dot(Position centre, int colour) = 0;
  virtual void line(Position from, Position to, int colour) = 0;

  /// An object's id, class name and score above a box, as far as it has them and the user wants them shown.
  virtual void caption(const BoundingBox& box, const Instances& objects, size_t index) = 0;
  /// A name and a score as a line, counted from 0, of a list in the image's top left corner.
  virtual void corner_caption(int row, int class_id, std::optional<float> score) = 0;
};

}  // namespace yoke
