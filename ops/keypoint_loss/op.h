#pragma once

#include "engine/graph.h"
#include "ops/detection/grid.h"

namespace yoke {

/// (targets, assigned_gt, keypoints, keypoint heads...) -> (location, visibility, matches)
///
/// `keypoints` is [target, keypoint, 3]: an x and a y in fractions of the image, and a sharpness, which is
/// 1 / (8 sigma^2) for a visible keypoint and 0 for a hidden one.
///
/// Each output is one number, a sum over the points that are assigned to a target. `location` sums the mean
/// of 1 - exp(-sharpness * distance^2 / box area) over the visible keypoints, and `visibility` the mean
/// cross-entropy over all keypoints. `matches` counts those points, and has no gradient.
struct KeypointLoss {
  static constexpr auto name = "keypoint_loss";
  struct In {
    enum { targets, assigned_gt, keypoints, first_head };
  };
  struct Out {
    enum { location, visibility, matches };
  };
  AnchorGrid grid;
  /// The channels of a head for each keypoint: 2, or 3 with the logit of its visibility.
  int values_per_keypoint = 3;
  /// As in PointExtras.
  bool is_direct = false;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (KeypointLoss's inputs..., dlocation, dvisibility) -> dheads...
struct KeypointLossGrad {
  static constexpr auto name = "keypoint_loss_grad";
  KeypointLoss loss;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
