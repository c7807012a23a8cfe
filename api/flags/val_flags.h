// The flags of `yoke val`.
#pragma once

#include "api/flags/shared_flags.h"
#include "infer/scoring.h"

namespace yoke {

struct ValFlags {
  ScoringOptions options;
  DeviceFlags device;
  std::string task = "val";

  /// Whether --task asks for a comparison of weights, and not for the scores of a split.
  bool compares() const { return task == "speed" || task == "study"; }
  void add_to(CLI::App& command);
  /// After parsing: refuses flags that do not go together, and puts the rest into `options`.
  void complete(const CLI::App& command);
};

}  // namespace yoke
