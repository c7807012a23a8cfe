// The flags of `yoke detect` and `yoke track`.
#pragma once

#include "api/detection.h"
#include "api/flags/shared_flags.h"
#include "api/flags/track_flags.h"

namespace yoke {

struct DetectFlags {
  DetectOptions options;
  ResultFiles::Options files;
  DeviceFlags device;
  std::optional<TrackFlags> tracking;

  void add_to(CLI::App& command);
  /// Instead of `add_to`, for `yoke track`.
  void add_with_tracking_to(CLI::App& command);
  /// After parsing: fills in the options of tracking, and refuses flags that do not go together.
  void complete();
};

}  // namespace yoke
