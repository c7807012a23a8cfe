#pragma once

#include "graph/model.h"
#include "train/config/config.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {

/// For a model that trains on random crops, as a classifier does: gives `config` the model's own default
/// size, and refuses the settings that need boxes or padding. For any other model it does nothing.
void adapt_settings_to_crops(const Model& model, const Hyperparameters& hyperparameters, TrainConfig& config);

}  // namespace yoke
