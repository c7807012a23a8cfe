// All that `yoke check` does once its flags are parsed.
#pragma once

#include "api/json_report.h"
#include "train/config/config.h"

namespace yoke {

constexpr auto default_check_project = "runs/check";

/// Reads the dataset as training with `config` would, and logs its statistics and problems. It writes
/// problems.txt and two pictures to the config's project. If `samples` is above zero, it also measures that
/// many augmented samples.
JsonReport check_dataset(TrainConfig config, int samples);

}  // namespace yoke
