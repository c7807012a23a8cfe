// What last.safetensors holds, beyond tensors, so that a run can go on after any update.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/io/safetensors.h"
#include "graph/side_branch.h"
#include "train/config/config.h"
#include "train/data_identity.h"

namespace yoke {

/// The budget that a run was planned with. The same one gives the same micro-batches, and so the same
/// weights.
struct StoredPlan {
  size_t limit = 0, base = 0;
  /// The plan that the budget gave.
  size_t total_bytes = 0;
  int micro_batches = 0;
  int ranks = 0;
  bool is_on_host = true;
};

struct TrainingProgress {
  /// The id that the run's folder had when the checkpoint was saved.
  std::string run_id = {};
  int epochs_done = 0;
  /// The batches that are done of the next epoch, and their losses as LossMeter sums them.
  int batches_done = 0;
  std::vector<double> loss_sums = {};
  int64_t training_images = 0;
  DataIdentity data = {};
  StoredPlan plan = {};
  /// For --patience: the highest fitness so far, and the last epoch, counted from 1, that reached it.
  double top_fitness = 0;
  int top_epochs = 0;
  /// Each class's score at the last validation, for --image-weights.
  std::vector<double> class_aps = {};
  /// The text of results.csv.
  std::string results = {};

  int64_t total_batches(int batches_per_epoch) const {
    return int64_t{epochs_done} * batches_per_epoch + batches_done;
  }
};

/// The JSON that an unfinished run's checkpoint holds under `run`.
std::string describe_run(nlohmann::json settings, const TrainingProgress& progress);

struct StoppedRun {
  fs::path path;
  LazySafetensors file;
  std::vector<std::string> names;
  /// As settings_record.h records them.
  std::shared_ptr<const nlohmann::json> settings;
  TrainingProgress progress;
  /// With --add-classes. The run trains the path through the last of them, and `names` are that path's.
  std::vector<SideBranch> side_branches = {};

  /// Reads the header of the checkpoint that `config.resume` names, or else of the latest run that can go on
  /// under its project, and restores `config` from it.
  static StoppedRun open(TrainConfig& config);
  /// A finished run has kept only its EMA weights. It can go on from those if --epochs gives it more.
  bool is_finished() const { return !file.metadata.contains("run"); }
  /// Where the run's other files are, if the checkpoint has not been moved.
  fs::path folder() const;
  /// Whether --project or --name asks for the run to go on somewhere else than where it was saved.
  bool is_sent_elsewhere_by(const TrainConfig& config) const;
  /// The EMA weights. The rest of `file` is the optimiser's state.
  StateDict weights() const;
};

}  // namespace yoke
