// A job is a training run with every choice made. `train`, `plan`, `bench`, `check`, `dump` and evolution all
// get theirs in the same two steps:
//
//   auto [setup, weights] = load_setup(config, classes, device);
//   const Job job = resolve(setup, DatasetStatistics::of(training, validation), device, budget);
//   RunPlan plan = plan_or_refuse(job.model(), job.workload, device, budget);
#pragma once

#include "data/sampler.h"
#include "train/recipe/schedule.h"
#include "train/setup.h"

namespace yoke {

/// What `resolve` needs to know of a dataset: the number of its images, their sizes and their boxes.
struct DatasetStatistics {
  /// Both are null for synthetic data.
  const Split *training = nullptr, *validation = nullptr;
  int synthetic_boxes = 0;
  bool has_loader = true;

  /// The splits must outlive the job.
  static DatasetStatistics of(const Split& training, const Split& validation) {
    return {&training, &validation};
  }
  /// For planning a run without its dataset: any number of square images with so many boxes each.
  static DatasetStatistics synthetic(int boxes) { return {.synthetic_boxes = boxes}; }
  /// The same, for steps on one batch that is held in memory. Nothing is loaded, and nothing is validated.
  static DatasetStatistics one_batch(int boxes) { return {.synthetic_boxes = boxes, .has_loader = false}; }
};

/// A setup whose batch size and `close_mosaic` are settled. With a real dataset, so are the optimiser and the
/// hyperparameters that were `auto`.
struct Job : Setup {
  /// What the run's memory is planned from.
  Workload workload = {};

  Sampling sampling() const;
  Augmentation augmentation() const;
  /// With mosaic turned off in the last epochs. `epoch` counts from 0.
  Augmentation augmentation_in(int epoch) const;
  /// The example in each slot of an epoch, for --image-weights. It is empty if each slot has its own example.
  std::vector<int> draws(const Split& training, const std::vector<double>& class_aps, int epoch) const;
  Schedule schedule(int batches_per_epoch) const;
  /// Such as "SGD at a rate of 0.01, with momentum 0.937".
  std::string describe_optimizer() const;
};

/// Settles what depends on the data and on the device. It reads no file and changes none of its arguments.
///
/// `budget` matters only for a batch size of -1. Then the ranks must call this together, since they agree on
/// the largest batch that fits, and the choice is logged. `callback_bytes` is host memory that the caller
/// will hold.
Job resolve(const Setup& setup, const DatasetStatistics& data, Backend& backend, const Budget& budget = {},
            size_t callback_bytes = 0);

}  // namespace yoke
