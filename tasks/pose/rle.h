// YOLO26's third keypoint loss: residual log-likelihood estimation, or RLE (arXiv:2107.11291). The head
// predicts how far off each keypoint will be, and a flow learns the distribution of the errors in that unit.
#pragma once

#include "graph/head.h"
#include "graph/scope.h"
#include "ops/keypoint_errors/op.h"

namespace yoke {

/// Adds the flow's state, and returns its parameters as FlowLikelihood takes them.
Value build_flow(const Scope& scope);

/// The mean negative log-likelihood of the visible keypoints, but at least 0. `heads` are those of the
/// keypoints and then those of the sigmas.
Value rle_loss(const Forward& forward, const KeypointErrors& op, Value assigned_gt, Value keypoints,
               const Values& heads);

}  // namespace yoke
