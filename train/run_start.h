// What is decided between reading the data and the first step, for a new run and for one that goes on.
#pragma once

#include "tasks/detect/review.h"
#include "train/training_folder.h"

namespace yoke {

/// The tightest of all ranks' budgets, so that they make the same plan. All ranks call this together.
Budget shared_budget(const Job& job, Device& device, ProcessGroup& group);
/// Settles the batch size, and then the recipe, which depends on it.
Workload settle_job(Job& job, const RunData& data, int epochs, Device& device, const Budget& budget);
/// Whether --project or --name asks for the run to go on somewhere else than where it was saved.
bool names_another_folder(const TrainOptions& options, const StoppedRun& run);
EvalResult score_saved_weights(const fs::path& weights, const Job& job, const RunData& data, Device& device);

struct RunStart {
  /// Null for a new run.
  const StoppedRun* stopped;
  Progress progress;
  /// On rank 0, with its score.
  std::optional<EarlierBest> best;

  /// Refuses data that is not that of `stopped`.
  RunStart(const TrainOptions& options, const Job& job, const RunData& data, const StoppedRun* stopped);
  /// Settles `job` and plans it: as it was planned before, if that still fits. All ranks call this together.
  RunPlan plan(const TrainOptions& options, Job& job, const RunData& data, Device& device,
               ProcessGroup& group);
  void find_best(const Job& job, const RunData& data, Device& device, const ProcessGroup& group);
};

}  // namespace yoke
