// All that `yoke plan` does once its flags are parsed.
#pragma once

#include "api/json_report.h"
#include "train/config/config.h"

namespace yoke {

struct PlanningOptions {
  TrainConfig config;
  /// Each of them runs the ranks that the config asks for.
  int machines = 1;
  /// The key of one of `gpu_cards()`, which need not be present. If empty, the config's device is opened.
  std::string gpu;
  /// If not empty, a .png within the config's project for the largest arena over time.
  fs::path picture;
};

/// Plans one rank's memory for a training run without reading its images, and logs whether it fits.
JsonReport run_planning(const PlanningOptions& options);

}  // namespace yoke
