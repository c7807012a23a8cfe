#pragma once

#include <array>
#include <compare>
#include <vector>

namespace yoke {

/// A box by its centre and size, as fractions of the image.
struct Label {
  int class_id;
  float x, y, width, height;

  auto operator<=>(const Label&) const = default;
};

/// A polygon's corners, as fractions of the image.
using Polygon = std::vector<std::array<float, 2>>;

}  // namespace yoke
