#pragma once

#include "graph/scope.h"
#include "ops/anchor_loss/op.h"

namespace yoke {

struct LossSettings {
  /// Without `balance` and the epsilons, which follow from the model.
  LossWeights weights{};
  double anchor_ratio = 4;
  /// A model with auxiliary heads always trains with it.
  bool sim_ota = false;
  /// Multiplies the gradient, but not the loss that is reported.
  double gain = 1;
  /// An anchor-free model has this loss in place of objectness.
  double distribution = 1.5;
};

struct DetectionLoss {
  /// What is differentiated: the sum of the parts, times the number of images.
  Value total;
  /// Box, objectness or distribution, and class.
  Value parts;
  Value matches, auxiliary_matches;
  /// In an anchor-free model, `matches` holds each point's target, and this its weight.
  Value weights = {};
};

/// Adds the inputs "targets", with room for `max_boxes`, and "starts" (see ops/detection/grid.h), and the
/// assignment and loss on them.
DetectionLoss detection_loss(const Forward& forward, const Dialect& dialect, const LossSettings& settings,
                             int64_t max_boxes);

/// [image, prediction, 5 + classes]: centre and size in pixels, objectness and class probabilities.
Value decode_predictions(const Forward& forward);

}  // namespace yoke
