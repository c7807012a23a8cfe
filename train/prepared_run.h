#pragma once

#include "train/resume.h"

namespace yoke {

/// A config whose settings have been checked against each other, and restored if the run is resumed.
struct PreparedRun {
  TrainConfig config;
  /// The run that goes on, for --resume.
  std::optional<StoppedRun> stopped = {};
  /// Whether it is one generation of a search. If that diverges, it throws `Diverged` and the job goes on.
  bool is_trial = false;
};

/// Applies the rules of --resume and --evolve. It opens no device and starts no thread: a resumed run gets
/// its own devices and number of ranks back, so the caller opens its Session by the config that this returns.
PreparedRun prepare_run(TrainConfig config);

}  // namespace yoke
