#pragma once

#include "train/job.h"
#include "train/ranks/group.h"
#include "train/run_folder.h"
#include "train/score/metrics.h"

namespace yoke {

struct TrainOptions {
  JobOptions job;
  fs::path data;
  int epochs = 300;
  /// Stop after this many epochs without a better score; zero for never.
  int patience = 0;
  /// A last.safetensors to go on from, whose settings then replace these; empty for the project's latest.
  std::optional<fs::path> resume;
  RunLocation location{"runs/train"};
  bool validate_last_only = false, save_last_only = false;
  /// If above zero, the weights of every so many epochs are kept too.
  int save_period = 0;
  bool skips_plots = false;
  /// One of many runs of a search, which leaves no reports and throws `Diverged`.
  bool is_trial = false;
  bool replay = true;
};

/// All ranks throw it together.
struct Diverged : std::exception {};

struct TrainSummary {
  fs::path folder;
  int epochs = 0;
  /// Of the best weights.
  Score best;
  double seconds = 0, images_per_second = 0;
  size_t planned_bytes = 0, peak_bytes = 0;
};

/// Everything that can be refused is refused before the first step, and before a folder is made.
/// All ranks call this together; only rank 0 writes files, and only its summary is whole.
TrainSummary train(const TrainOptions& requested, Device& device, Group& group);

}  // namespace yoke
