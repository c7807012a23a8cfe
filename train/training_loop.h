// The epochs of a run that is ready to start.
#pragma once

#include "engine/session.h"
#include "train/callback_list.h"
#include "train/prepared_run.h"

namespace yoke {

/// What outlives the loop.
struct LoopContext {
  const PreparedRun& run;
  const Job& job;
  const RunData& data;
  Session& session;
  CallbackList& callbacks;
  /// If it is null on rank 0, the loop makes a new folder, once it has all its memory.
  std::unique_ptr<TrainingFolder>& folder;
};

/// What the loop uses up.
struct LoopStart {
  RunPlan plan;
  StartingWeights weights;
  TrainingProgress progress;
  /// On rank 0 of a resumed run, with their scores.
  std::optional<EarlierBest> earlier_best;
};

struct TrainingOutcome {
  TrainSummary summary;
  /// The text of results.csv.
  std::string results;
  /// What the best weights found, unless they are from before the run was resumed.
  std::optional<EvalResult> best = {};
};

/// Takes the plan's memory, trains, and frees the memory again. All ranks call this together.
TrainingOutcome run_training_loop(const LoopContext& context, LoopStart start);

}  // namespace yoke
