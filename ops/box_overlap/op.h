#pragma once

#include "engine/graph.h"

namespace yoke {

/// (a, b) -> for each row of centre and size, the IoU variant of the two boxes, in float32 or float64.
/// `b` is a constant. It is for `yoke gradcheck`, so unlike the losses it differentiates through `detached`.
struct BoxOverlap {
  static constexpr auto name = "box_overlap";
  /// A position in `IouVariants`.
  size_t variant = 0;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (a, b, dy) -> da
struct BoxOverlapGrad {
  static constexpr auto name = "box_overlap_grad";
  BoxOverlap overlap;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
