// The first of the two steps from a TrainConfig to a Job; job.h shows both. This step reads the model, the
// hyperparameters and the starting weights, and refuses what is wrong with them before a dataset is scanned.
#pragma once

#include <memory>

#include "tasks/task.h"
#include "train/class_addition.h"
#include "train/config/config.h"
#include "train/recipe/hyperparameters.h"
#include "train/recipe/recipe.h"
#include "train/starting_weights.h"
#include "train/step/run_plan.h"

namespace yoke {

class ProcessGroup;

/// All of a run that does not depend on its images or on the memory that is free.
struct Setup {
  /// With the image sizes rounded up to what the model can take.
  TrainConfig config;
  std::shared_ptr<const Model> shared_model;
  Hyperparameters hyperparameters;
  /// The longer sides that training batches are drawn from.
  std::vector<int> training_sizes;
  BatchSharding sharding;
  /// The most threads that the loader may use on this machine.
  int workers;
  /// With --add-classes. The model is then the path through the side branch.
  std::optional<ClassAddition> addition = {};

  const Model& model() const { return *shared_model; }
  const Recipe& recipe() const { return recipe_of(model().dialect()); }
  Protocol protocol() const { return protocol_of(model(), config.scoring_family); }
  NmsRequest nms() const {
    return {config.confidence, config.iou, config.max_detections, config.agnostic_nms};
  }
  /// The task's scores without their values.
  MetricValues metric_names() const { return task_of(model()).metric_names(protocol().scores); }
  int validation_size() const { return config.validation_size.value_or(config.image_size); }
  /// Zero unless the images are tiled.
  int tile() const { return config.tile.value_or(0); }
  /// If the recipe picks it by the run's length, and has not yet, this is the choice that takes most memory.
  Optimizer optimizer() const;
};

struct LoadedSetup {
  Setup setup;
  StartingWeights weights;
};

/// `classes`, if given, replaces the model's own count. The head may take more from the `dataset`.
LoadedSetup load_setup(TrainConfig config, std::optional<int> classes, Backend& backend,
                       BatchSharding sharding = {}, const DatasetFile* dataset = nullptr);

/// How the ranks of `group`, which must outlive the result, divide each batch.
BatchSharding sharding_over(ProcessGroup& group);

}  // namespace yoke
