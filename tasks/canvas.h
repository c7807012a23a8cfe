#pragma once

#include <optional>

#include "data/bounding_box.h"

namespace yoke {

/// An image that a task draws on, in the coordinates of its objects. The canvas chooses the colour of each
/// class, the width of lines and the font; report/ implements it.
class Canvas {
 public:
  virtual ~Canvas() = default;

  virtual void rectangle(const BoundingBox& box, int class_id) = 0;
  /// The class's name and the score above a box, as far as the user wants them shown.
  virtual void caption(const BoundingBox& box, int class_id, std::optional<float> score) = 0;
};

}  // namespace yoke
