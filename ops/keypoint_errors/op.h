#pragma once

#include "engine/graph.h"
#include "ops/detection/grid.h"

namespace yoke {

/// (assigned_gt, keypoints, keypoint_weights, keypoint heads..., sigma heads...)
///     -> (errors, weights, count, laplace, first_rows)
///
/// The part of the RLE loss (arXiv:2107.11291) that comes before its flow. `keypoints` is KeypointLoss's, and
/// the heads are decoded as YOLO26's. A sigma head has two logits for each keypoint, whose sigmoids are the
/// deviations s that it expects in x and y.
///
/// Each visible keypoint of each assigned point gets a row, in the order of the cells. `errors` [row, 2] is
/// its distance from its label in cells, over s, and within +-`most_error`. `weights` [row] is its entry of
/// `keypoint_weights`. Only `count` rows are written.
///
/// `laplace` is the weighted sum of ln s + ln 2s + |error| over all rows and both axes. `first_rows` [cell]
/// is for the gradient, and says where the rows of each assigned point begin.
struct KeypointErrors {
  static constexpr auto name = "keypoint_errors";
  static constexpr double most_error = 100;
  struct In {
    enum { assigned_gt, keypoints, keypoint_weights, first_head };
  };
  struct Out {
    enum { errors, weights, count, laplace, first_rows };
  };
  AnchorGrid grid;
  int values_per_keypoint = 3;
  /// The most matches that the assigner makes, over the number of targets.
  int matches_per_target = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (KeypointErrors's inputs..., first_rows, derrors, dlaplace) -> (dkeypoint heads..., dsigma heads...)
struct KeypointErrorsGrad {
  static constexpr auto name = "keypoint_errors_grad";
  KeypointErrors errors;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
