#pragma once

#include "ops/detection/grid.h"

namespace yoke {

/// (anchors, targets, starts) -> matches. A target matches each anchor of about its size, at its own
/// position and at the neighbours that its centre is near.
struct MatchAnchors {
  static constexpr auto name = "match_anchors";
  static constexpr OpTraits traits{.stops_gradient = true};
  AnchorGrid grid;
  /// Both sides must be within this factor of the anchor's.
  double size_ratio = 4;
  /// How near, in cells: 0.5 takes two neighbours and 1 takes all four. It shrinks with a level's `span`.
  double reach = 0.5;
  /// Whether a centre exactly on a grid line matches its own cell a second time.
  bool repeats_on_grid_lines = true;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
