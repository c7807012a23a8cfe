#include "infer/augmented_view.h"

#include <opencv2/imgproc.hpp>

#include <array>
#include <cmath>

#include "data/letterbox.h"
#include "data/stacks.h"

namespace yoke {

std::span<const AugmentedView> AugmentedView::all(bool augment) {
  static constexpr std::array<AugmentedView, 1> plain{};
  static constexpr std::array<AugmentedView, 3> augmented{{{.drops_last_level = true},
                                                           {.scale = 0.83, .mirrored = true},
                                                           {.scale = 0.67, .drops_first_level = true}}};
  if (augment) return augmented;
  return plain;
}

BatchShape AugmentedView::shape_of(const BatchShape& shape, int step) const {
  const auto side = [&](int length) { return static_cast<int>(std::ceil(length * scale / step)) * step; };
  return shape.with_sides(side(shape.height), side(shape.width));
}

std::vector<uint8_t> AugmentedView::render(const BatchShape& shape, std::span<const uint8_t> pixels,
                                           const BatchShape& seen) const {
  std::vector<uint8_t> result(seen.bytes(), padding_grey);
  // In a stack too, both bytes of the padding are that grey.
  const int type = pixel_type(shape.stack_channels);
  const cv::Rect area(0, 0, static_cast<int>(shape.width * scale), static_cast<int>(shape.height * scale));
  for (int image = 0; image < shape.images; ++image) {
    const cv::Mat from(shape.height, shape.width, type,
                       const_cast<uint8_t*>(&pixels[image * shape.image_bytes()]));
    cv::Mat to = cv::Mat(seen.height, seen.width, type, &result[image * seen.image_bytes()])(area);
    cv::resize(from, to, area.size());
    if (mirrored) cv::flip(to, to, 1);
  }
  return result;
}

}  // namespace yoke
