#pragma once

#include "engine/graph.h"
#include "ops/detection/grid.h"

namespace yoke {

/// (box heads...) -> [cell, 4]: the expected bin of each side, which is its distance in cells. Its gradient
/// is part of DflDetectionLoss's.
struct DflDecode {
  static constexpr auto name = "dfl_decode";
  static constexpr OpTraits traits{.stops_gradient = true};
  AnchorGrid grid;

  Types infer(const Types& inputs) const;
};

/// (distances, class heads...) -> [image, prediction, 5 + classes]: centre and size in pixels, the best class
/// score, and each class's score. Predictions are ordered by level, y, x.
struct DecodePoints {
  static constexpr auto name = "decode_points";
  AnchorGrid grid;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
