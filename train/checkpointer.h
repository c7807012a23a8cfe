#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/io/log.h"
#include "train/callback_list.h"
#include "train/step/runner.h"

namespace yoke {

/// Decides when a run's weights are saved, and saves them: the best, the last, and those of --save-period.
/// Only rank 0 has one.
class Checkpointer {
 public:
  /// The run whose state is saved. All of it outlives the checkpointer.
  struct Source {
    const Job& job;
    const RunData& data;
    const Runner& runner;
    const TrainingProgress& progress;
    /// As `settings_record` makes them.
    const nlohmann::json& settings;
    int batches_per_epoch;
  };

  Checkpointer(const Source& run, TrainingFolder& folder, CallbackList& callbacks);

  /// Takes over the best weights of a resumed run. Unless they are already in the folder, they are copied
  /// there.
  void keep_earlier_best(const EarlierBest& earlier, bool is_in_place);

  /// Saves what is due after an epoch. `is_sound` tells whether its weights and its loss are finite. Returns
  /// whether the results were stored, which very short epochs skip.
  bool save_epoch(const ValidationResult* validation, bool is_sound, bool is_last);
  /// Saves the final weights, for a run that turns out to be over after `save_epoch`.
  void finish_early(const ValidationResult& validation);
  /// Saves the run wherever it is, for --resume.
  void save_for_resume();

  /// The scores of the best weights that were saved.
  const std::optional<MetricValues>& best_scores() const { return best_scores_; }
  /// What those weights found. It is empty if they are from before the run was resumed.
  std::optional<EvalResult> take_best_result() { return std::move(best_result_); }

 private:
  void keep_if_best(const ValidationResult& validation);
  bool can_storing_wait() const;
  /// A run that is not finished also gets its optimiser's state and its progress saved.
  void save_last(bool is_finished);
  void save_weights(const fs::path& name, CheckpointEvent::Kind kind, const std::string& note = "");
  Checkpoint header() const;
  LazyTensors ema_weights() const;

  Source run_;
  TrainingFolder& folder_;
  CallbackList& callbacks_;
  std::optional<MetricValues> best_scores_;
  std::optional<EvalResult> best_result_;
  /// The counts of epochs at which the best weights and the results were last written.
  int best_epochs_ = 0, stored_epochs_;
  Stopwatch since_stored_;
};

}  // namespace yoke
