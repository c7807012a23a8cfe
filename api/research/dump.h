#pragma once

#include "train/job.h"

namespace yoke {

struct DumpOptions {
  JobOptions job;
  /// Its first validation images are the batch. Without it, the batch is noise with random boxes.
  std::string data;
  /// Shell patterns for "images", modules' paths and weights' names, and for those after "gradient/".
  std::vector<std::string> patterns;
  /// Whether batch norm uses the batch's moments, as in training, or the running ones.
  bool training = true;
};

/// Runs one batch, and returns the tensors asked for in PyTorch's layouts.
NamedTensors dump_tensors(const DumpOptions& options, Device& device);

}  // namespace yoke
