// The flags of `yoke detect`.
#pragma once

#include "api/detection.h"
#include "api/flags/shared_flags.h"

namespace yoke {

struct DetectFlags {
  DetectOptions options;
  ResultFiles::Options files;
  DeviceFlags device;

  void add_to(CLI::App& command);
  /// After parsing: refuses flags that do not go together.
  void complete() const;
};

}  // namespace yoke
