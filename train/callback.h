// How a training run tells its caller what happens, and how the caller steers it.
//
//   struct StopWhenGood : TrainCallback {
//     bool is_good = false;
//     void on_epoch(const EpochEvent& event) override {
//       is_good = event.validation && event.validation->metrics.values.value_of("map50") > 0.9;
//     }
//     bool wants_stop() const override { return is_good; }
//   };
//   train(prepare_run(config), session, {std::make_shared<StopWhenGood>()});
//
// The console's lines, results.csv, TensorBoard and report.html are callbacks too; see report/callbacks.h.
#pragma once

#include <memory>

#include "train/job.h"
#include "train/run_data.h"
#include "train/training_folder.h"
#include "train/validation.h"

namespace yoke {

/// The mean of one of the head's loss terms.
struct NamedLoss {
  /// Such as "box".
  std::string name;
  double value;
};

struct TrainingPace {
  /// In this epoch so far, over all ranks.
  double images_per_second = 0;
  /// How much of this epoch's time went on waiting for the data loader, from 0 to 1.
  double waiting_fraction = 0;
  /// An estimate, for the whole run.
  double seconds_left = 0;
};

struct TrainSummary {
  fs::path folder;
  int epochs = 0;
  /// The scores of the best weights.
  MetricValues best = {};
  /// The mean training loss of the last epoch.
  std::vector<NamedLoss> loss = {};
  double seconds = 0, images_per_second = 0;
  size_t planned_bytes = 0, peak_bytes = 0;
  /// After a search, how many generations its evolve.csv has. A search fills in only this, `folder`,
  /// `best` and `task`.
  int generations = 0;
  /// The name of the model's task.
  std::string task = {};
};

/// What it refers to lasts until `on_end` or `on_failure` has returned.
struct StartEvent {
  const Job& job;
  const RunData& data;
  TrainingFolder& folder;
  std::string device_name;
  size_t planned_bytes;
  /// Above zero in a resumed run.
  int epochs_done;
  /// Whether the run is one generation of a search, whose folder is emptied afterwards.
  bool is_trial;
};

struct BatchEvent {
  /// Rank 0's images, as the network saw them.
  const Batch& batch;
  /// Counted from 1.
  int epoch;
  /// Of this epoch, with this batch.
  int batches_done, batches_per_epoch;
  /// The mean over the epoch so far. Losses are read one batch late, so it is empty at first.
  std::vector<NamedLoss> loss;
  TrainingPace pace;
};

struct EpochEvent {
  /// Counted from 1.
  int epoch;
  /// The mean over the epoch's batches.
  std::vector<NamedLoss> loss;
  /// Null if the epoch was not validated. Its `metrics.values` are the task's named scores.
  const ValidationResult* validation;
  TrainingPace pace;
  /// The text of results.csv, whose last line is this epoch's.
  const std::string& results;
  /// Whether `on_results` has been given that text. It skips some epochs if they are very short.
  bool are_results_stored;
};

struct ResultsEvent {
  /// The text of results.csv.
  const std::string& results;
  /// Whether the run ends here, finished or not.
  bool is_last;
};

struct CheckpointEvent {
  enum class Kind { best, last, periodic };

  fs::path path;
  Kind kind;
  int epochs_done;
};

struct EndEvent {
  const TrainSummary& summary;
  /// The text of results.csv.
  const std::string& results;
  /// What the best weights found in the validation images.
  const EvalResult& best;
};

struct GenerationEvent {
  TrainingFolder& folder;
  /// Of every generation in the search so far, the newest last.
  const std::vector<MetricValues>& scores;
  /// A position in `scores`.
  int best;
  bool is_last;
};

/// Rank 0 calls a run's callbacks in their order, on the thread that called `train`.
///
/// An exception from a callback ends the run, and `train` throws it again. If it came from `on_batch`,
/// `on_epoch` or `on_checkpoint`, the run is first saved for --resume. A checkpoint is never left half
/// written.
class TrainCallback {
 public:
  virtual ~TrainCallback() = default;

  /// The host memory that it takes during training. The plan leaves room for it.
  virtual size_t memory_needed() const { return 0; }
  /// Asked after each `on_epoch`. If it is true, the run finishes there, as if --patience had run out. To
  /// stop at once and resume later, use the session's stop token instead.
  virtual bool wants_stop() const { return false; }

  virtual void on_start(const StartEvent& /*event*/) {}
  virtual void on_batch(const BatchEvent& /*event*/) {}
  /// Comes just before the last checkpoint is replaced, for files that must never be older than that one.
  virtual void on_results(const ResultsEvent& /*event*/) {}
  /// Comes after each file of weights is on disk.
  virtual void on_checkpoint(const CheckpointEvent& /*event*/) {}
  /// Comes after the epoch has been validated and saved.
  virtual void on_epoch(const EpochEvent& /*event*/) {}
  /// Comes after training's memory has been freed.
  virtual void on_end(const EndEvent& /*event*/) {}
  /// Comes instead of `on_end` when an exception ends the run. A callback with threads waits for them here.
  virtual void on_failure() noexcept {}
  /// In a search, comes after each generation's run has been recorded.
  virtual void on_generation(const GenerationEvent& /*event*/) {}
};

using Callbacks = std::vector<std::shared_ptr<TrainCallback>>;

size_t memory_needed_by(const Callbacks& callbacks);

}  // namespace yoke
