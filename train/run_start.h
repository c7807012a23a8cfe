// What is decided between reading the data and the first step, for a new run and for one that goes on.
#pragma once

#include "engine/session.h"
#include "train/callback.h"

namespace yoke {

/// That of `stopped`, or of a new run if that is null. Refuses data that is not the stopped run's.
TrainingProgress starting_progress(const Setup& setup, const RunData& data, const StoppedRun* stopped);

// All ranks call these three together.

/// The tightest of all ranks' budgets, so that they make the same plan.
Budget shared_budget(const Setup& setup, const StartingWeights& weights, Device& device, ProcessGroup& group);
/// `resolve`, with room for the callbacks. Ends the job if the ranks come to different hyperparameters.
Job resolve_on_all_ranks(const Setup& setup, const RunData& data, const Budget& budget, Session& session,
                         const Callbacks& callbacks);
/// Plans a stopped run as it was planned before, if that still fits. `stored` is replaced by the new plan's
/// record.
RunPlan plan_training(const Job& job, const Budget& available, Session& session, const StoppedRun* stopped,
                      StoredPlan& stored);

/// The best weights that the stopped run has left. They are scored again if the validation data has changed.
std::optional<EarlierBest> find_earlier_best(const StoppedRun& stopped, const TrainingProgress& progress,
                                             const Job& job, const RunData& data, Session& session);
EvalResult score_saved_weights(const fs::path& weights, const Job& job, const RunData& data,
                               Session& session);

}  // namespace yoke
