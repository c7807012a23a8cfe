// Labels as a dataset keeps them. There can be millions, so they are small; data/instances.h has the form
// that yoke computes with.
#pragma once

#include <array>
#include <compare>
#include <vector>

namespace yoke {

/// A box by its centre and size, as fractions of the image. It is one line of a YOLO label file.
struct Label {
  int class_id;
  float x, y, width, height;

  auto operator<=>(const Label&) const = default;
};

/// The x and y of each corner. A dataset keeps them as fractions of the image.
using Polygon = std::vector<std::array<float, 2>>;

struct Keypoint {
  float x, y;
  /// A label's visibility flag or a prediction's confidence. Zero means that the point is not in the image.
  float visibility;

  bool operator==(const Keypoint&) const = default;
};

}  // namespace yoke
