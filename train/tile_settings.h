// What --tile changes in training.
#pragma once

#include "data/dataset.h"
#include "train/setup.h"

namespace yoke {

/// Settles `tile` and `image_size` from each other and from how the starting weights were `trained`. Refuses
/// what cannot go with tiles.
void adapt_settings_to_tiles(const Model& model, Tiling trained, TrainConfig& config);

/// The tiles that the run trains on, or none if it trains on whole images. It says how many there are, or
/// else suggests tiles if shrinking leaves little of the objects.
Split training_tiles(const Split& images, const Setup& setup);

}  // namespace yoke
