// Scales and shifts a feature map by values that many pixels share, with no broadcast copy of them.
//
//     const Value gated = emit(Modulate{}, {x, sigmoid(mean(x, {2, 1}))});
//
// `x * gate` chooses this op by itself where it applies.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x, scale[, shift]) -> x * scale + shift. `scale` has the shape of x with one row, one column or both, and
/// may be in float32 where x is in 16 bits. `shift` has the type of `scale` or of x.
struct Modulate {
  static constexpr auto name = "modulate";
  static constexpr bool is_cheap = true;

  static bool suits(const TensorType& x, const TensorType& scale);
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {2, 0}}; }
};

/// (a) or (a, b) -> the sums of a, or of a * b, over the pixels that share an element of a `scale` of that
/// type.
struct SumPixels {
  static constexpr auto name = "sum_pixels";
  TensorType scale;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
