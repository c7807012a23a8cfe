#pragma once

#include "ops/detection/grid.h"

namespace yoke {

/// (anchors, targets, starts, candidates, heads...) -> matches, by SimOTA (arXiv:2107.08430).
///
/// Each target picks the k cheapest candidates of its image, where k is the sum of its best IoUs. A
/// candidate that several pick goes to the image's cheapest target. Ties go to the lowest index.
struct SimOta {
  static constexpr auto name = "sim_ota";
  static constexpr OpTraits traits{.stops_gradient = true};
  static constexpr int max_top_ious = 20;
  struct In : LabelInputs {
    enum { candidates = starts + 1, first_head };
  };
  AnchorGrid grid;
  /// What the normalised targets are scaled by: the image's size in pixels.
  int image_height = 0, image_width = 0;
  int top_ious = 10;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
