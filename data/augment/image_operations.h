// The operations that RandAugment, AutoAugment and AugMix choose among. They suit only labels that are the
// class of a whole image, since some of them move pixels without moving boxes.
#pragma once

#include <opencv2/core/mat.hpp>

namespace yoke {

enum class ImageOperation {
  identity,
  // The amount is a slope, a number of pixels, or degrees. What comes into view is black.
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  // The amount is a factor. At 0 the image is black, grey, flat or blurred, and at 1 it is unchanged.
  brightness,
  saturation,
  contrast,
  sharpness,
  /// Keeps that many bits of each value.
  posterize,
  /// Inverts the values from the amount up.
  solarize,
  /// Stretches each channel to the whole range.
  autocontrast,
  equalize,
  invert,
  /// The amount is a fraction of a turn around the colour wheel.
  hue,
};

/// Changes an RGB image in place.
void apply_operation(ImageOperation operation, double amount, cv::Mat& image);

}  // namespace yoke
