#pragma once

#include "engine/graph.h"
#include "ops/detection/grid.h"
#include "ops/detection/point_extras.h"

namespace yoke {

/// (box heads...) -> [cell, 4]: the expected bin of each side, which is its distance in cells. If
/// `reg_max` is 1, the heads hold the distances themselves. Its gradient is part of DflDetectionLoss's.
struct DflDecode {
  static constexpr auto name = "dfl_decode";
  static constexpr OpTraits traits{.stops_gradient = true};
  AnchorGrid grid;
  int reg_max = 16;

  Types infer(const Types& inputs) const;
};

/// (distances[, heads of extras...], class heads...) -> [image, prediction, 5 + classes + extras]: centre and
/// size in pixels, the best class score, each class's score, and the decoded extras. Predictions are ordered
/// by level, y, x.
struct DecodePoints {
  static constexpr auto name = "decode_points";
  AnchorGrid grid;
  PointExtras extras = {};

  int first_class_head() const { return extras.width > 0 ? 1 + grid.level_count : 1; }
  Types infer(const Types& inputs) const;
};

}  // namespace yoke
