#pragma once

#include <set>

#include "engine/session.h"
#include "infer/run_folder.h"
#include "tasks/metric.h"
#include "train/distributed/rank_info.h"
#include "train/job.h"

namespace yoke {

struct StoppedRun;

/// Where a run computes, as its flags say. The caller acts on these; a run only stores them for --resume.
struct Hardware {
  std::string device;
  int processes = 0, threads = 0;
  bool autotune = false;
  double hang_timeout = RankOptions().hang_timeout;
};

struct TrainOptions {
  JobOptions job;
  fs::path data;
  int epochs = 300;
  /// Stop after this many epochs without a better score; zero for never.
  int patience = 0;
  /// A last.safetensors to go on from, for `StoppedRun::open`; empty for the project's latest.
  std::optional<fs::path> resume;
  RunLocation location{"runs/train"};
  bool validate_last_only = false, save_last_only = false;
  /// If above zero, the weights of every so many epochs are kept too.
  int save_period = 0;
  bool skips_plots = false;
  /// One of many runs of a search, which leaves no reports and throws `Diverged`.
  bool is_trial = false;
  bool replay = true;
  Hardware hardware;
  /// The flags that were given, by their first names.
  std::set<std::string> given;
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
/// With `stopped`, which has restored `options`, that run goes on.
TrainSummary train(TrainOptions options, Session& session, const StoppedRun* stopped = nullptr);

}  // namespace yoke
