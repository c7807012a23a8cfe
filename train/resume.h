// What last.safetensors holds, beyond tensors, so that a run can go on after any update.
#pragma once

#include "train/trainer.h"

namespace yoke {

struct Progress {
  int epochs_done = 0;
  /// Of the epoch after those, with their losses as LossMeter sums them.
  int batches_done = 0;
  std::vector<double> loss_sums = std::vector<double>(4);
  int64_t training_images = 0;
  /// Of the best weights that were saved.
  Score best = {};
  /// The highest fitness, saved or not, and the last count of epochs that reached it.
  double top_fitness = 0;
  int top_epochs = 0;
  /// Each class's mAP50-95 at the last validation.
  std::vector<double> class_aps = {};
  /// The text of results.csv.
  std::string results = {};
};

/// What must be the same on all ranks, by the names that users know.
std::map<std::string, std::string> comparable_settings(const TrainOptions& options, const Job& job);
/// The text of opt.yaml.
std::string settings_yaml(const TrainOptions& options, const Job& job, const Device& device);
std::string describe_run(const TrainOptions& options, const Job& job, const Progress& progress);

struct Resumed {
  TrainOptions options;
  Progress progress;
};

/// The run that `requested.resume` names, or the latest under its project. The machine's settings, and
/// the dataset's place if one is given, come from `requested`.
Resumed read_run(const TrainOptions& requested, const Backend& backend);

}  // namespace yoke
