#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x) -> x at another size, as PyTorch's bilinear `interpolate` gives it without `align_corners`.
struct ResizeBilinear {
  static constexpr auto name = "resize_bilinear";
  static constexpr bool is_cheap = true;
  int height = 1, width = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (dy) -> dx, which has this size.
struct ResizeBilinearGrad {
  static constexpr auto name = "resize_bilinear_grad";
  int height = 1, width = 1;

  Types infer(const Types& inputs) const { return ResizeBilinear{height, width}.infer(inputs); }
};

}  // namespace yoke
