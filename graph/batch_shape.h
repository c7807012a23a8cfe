#pragma once

#include <compare>
#include <cstddef>

namespace yoke {

/// The size of a batch of images: the key of a plan.
struct BatchShape {
  int images, height, width;

  /// Images travel as RGB, with one byte for each channel.
  size_t image_bytes() const { return size_t{3} * height * width; }
  size_t bytes() const { return images * image_bytes(); }
  auto operator<=>(const BatchShape&) const = default;
};

struct ImageSize {
  int width = 0, height = 0;

  bool operator==(const ImageSize&) const = default;
};

}  // namespace yoke
