// What last.safetensors holds, beyond tensors, so that a run can go on after any update.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/io/safetensors.h"
#include "train/data_identity.h"
#include "train/trainer.h"

namespace yoke {

/// The budget that a run was planned with. The same one gives the same micro-batches, and so the same
/// weights.
struct StoredPlan {
  size_t limit = 0, base = 0;
  /// What came of it.
  size_t total_bytes = 0;
  int micro_batches = 0;
  int ranks = 0;
  bool is_on_host = true;
};

struct Progress {
  /// That of the folder which the checkpoint was saved in.
  std::string run_id = {};
  int epochs_done = 0;
  /// Of the epoch after those, with their losses as LossMeter sums them.
  int batches_done = 0;
  std::vector<double> loss_sums;
  int64_t training_images = 0;
  DataIdentity data = {};
  StoredPlan plan = {};
  /// The highest fitness, saved or not, and the last count of epochs that reached it.
  double top_fitness = 0;
  int top_epochs = 0;
  /// Each class's mAP50-95 at the last validation.
  std::vector<double> class_aps = {};
  /// The text of results.csv.
  std::string results = {};
};

/// The checkpoint's `run`.
std::string describe_run(nlohmann::json settings, const Progress& progress);

struct StoppedRun {
  fs::path path;
  LazySafetensors file;
  std::vector<std::string> names;
  /// As settings.h records them.
  std::shared_ptr<const nlohmann::json> settings;
  Progress progress;

  /// Reads the header of the checkpoint that `options.resume` names, or else of the latest unfinished run
  /// under their project, and restores `options` from it. It starts no thread, so ranks can be forked after
  /// it.
  static StoppedRun open(TrainOptions& options);
  /// Where the run's other files are, if the checkpoint has not been moved.
  fs::path folder() const;
  /// The averaged weights. The rest of `file` is the optimiser's state.
  StateDict weights() const;
};

}  // namespace yoke
