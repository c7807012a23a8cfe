// Test-time augmentation (--augment): the network sees each image in several views, whose predictions go
// through NMS together.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/bounding_box.h"
#include "graph/batch_shape.h"

namespace yoke {

struct AugmentedView {
  double scale = 1;
  bool mirrored = false;
  /// YOLOv5 leaves large objects to the small views, and small objects to the large view.
  bool drops_first_level = false, drops_last_level = false;

  /// YOLOv5's three views, or without `augment` only the image itself.
  static std::span<const AugmentedView> all(bool augment);

  /// The shape of a batch in this view, with sides that are multiples of `step`.
  BatchShape shape_of(const BatchShape& shape, int step) const;
  /// Puts each image of a batch in the top left corner of an image of the shape `seen`.
  std::vector<uint8_t> render(const BatchShape& shape, std::span<const uint8_t> pixels,
                              const BatchShape& seen) const;

  /// The box of a row of predictions, moved from this view to the image, which is `width` wide.
  FloatBox box_of(std::span<const float> row, int width) const {
    const auto unscaled = [&](int column) { return row[column] / static_cast<float>(scale); };
    const float x = mirrored ? static_cast<float>(width) - unscaled(0) : unscaled(0);
    return FloatBox::around(x, unscaled(1), unscaled(2), unscaled(3));
  }
};

}  // namespace yoke
