#pragma once

#include <compare>
#include <cstddef>

namespace yoke {

/// The size of a batch of images: the key of a plan.
struct BatchShape {
  int images, height, width;
  /// 0 for RGB, which travels as bytes. Otherwise the images are stacks; see graph/channel_ranges.h.
  int stack_channels = 0;

  BatchShape with_images(int count) const { return {count, height, width, stack_channels}; }
  BatchShape with_sides(int rows, int columns) const { return {images, rows, columns, stack_channels}; }
  size_t pixel_bytes() const { return stack_channels > 0 ? 2 * stack_channels : 3; }
  size_t image_bytes() const { return pixel_bytes() * height * width; }
  size_t bytes() const { return images * image_bytes(); }
  auto operator<=>(const BatchShape&) const = default;
};

struct ImageSize {
  int width = 0, height = 0;

  bool operator==(const ImageSize&) const = default;
};

}  // namespace yoke
