#pragma once

#include "engine/device.h"
#include "engine/tensor.h"
#include "train/config/config.h"

namespace yoke {

struct DumpOptions {
  /// The batch is the first validation images of its dataset. Without one, it is noise with random boxes.
  TrainConfig config;
  /// Shell patterns for "images", modules' paths and weights' names, and for those after "gradient/".
  std::vector<std::string> patterns;
  /// Whether batch norm uses the batch's moments, as in training, or the running ones.
  bool training = true;
};

/// Runs one batch, and returns the tensors asked for in PyTorch's layouts.
NamedTensors dump_tensors(const DumpOptions& options, Device& device);

}  // namespace yoke
