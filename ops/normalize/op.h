// Normalisation within one image. Unlike batch norm, it keeps no statistics, and is the same in inference.
//
//     const Value tokens = emit(LayerNorm{}, {x, weight, bias});
//     const Value grouped = group_norm(x, 8, weight, bias, 1e-5);
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x, weight, bias) -> each pixel's channels at a mean of 0 and a variance of 1, then scaled and shifted.
struct LayerNorm {
  static constexpr auto name = "layer_norm";
  static constexpr bool is_cheap = true;
  double epsilon = 1e-5;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (x, weight, dy) -> (dx, dweight, dbias)
struct LayerNormGrad {
  static constexpr auto name = "layer_norm_grad";
  double epsilon = 1e-5;

  Types infer(const Types& inputs) const;
};

/// (x) -> [image, 1, 1, 2 * channels]: each channel's mean over the pixels, and then each one's variance.
/// They are in float32 where x is in 16 bits.
struct PixelMoments {
  static constexpr auto name = "pixel_moments";
  /// Divides the squares by one less than the number of pixels, unless there is only one.
  bool is_unbiased = false;

  int64_t divisor(const TensorType& x) const;
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (x, y, dy[, addend]) -> dx + addend
struct PixelMomentsGrad {
  static constexpr auto name = "pixel_moments_grad";
  PixelMoments moments;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {3, 0}}; }
};

/// The two halves of `PixelMoments`.
struct ImageMoments {
  Value mean, variance;
};
ImageMoments pixel_moments(Value x, bool is_unbiased = false);

/// As nn.GroupNorm. With as many groups as channels, it is instance norm.
Value group_norm(Value x, int64_t groups, Value weight, Value bias, double epsilon);

}  // namespace yoke
