// The small models with which a device's training step is compared with the CPU's. They are shallow, so that
// rounding is not amplified, but between them they have every kind of layer and both kinds of head.
#pragma once

#include "graph/head.h"
#include "graph/model_file.h"

namespace yoke {

struct CheckModel {
  ModelFile file;
  /// With an assigner whose choices rounding cannot change.
  LossSettings loss;
};

/// The anchor-based model comes first. Both have two classes, and take images of 64 pixels.
std::vector<CheckModel> check_models();

}  // namespace yoke
