// What a run starts from: its model, and the weights that --weights and the data give it.
#pragma once

#include "train/job.h"

namespace yoke {

/// Nothing without --weights.
std::optional<Checkpoint> read_start(const JobOptions& options);

/// That of --cfg or else of the checkpoint, with its frozen layers. `classes`, if given, replaces its count.
ModelFile choose_model(const JobOptions& options, const std::optional<Checkpoint>& start,
                       std::optional<int> classes);

/// The model's defaults, with what the options say of them.
Hyperparameters chosen_hyperparameters(const JobOptions& options, const ModelFile& file);

/// Fresh weights, with those of `start` where it has them, fitted to the classes `names` and the boxes of
/// `training` if those are given.
StateDict starting_state(const JobOptions& options, const Model& model,
                         const Hyperparameters& hyperparameters, std::optional<Checkpoint> start,
                         const std::vector<std::string>& names, const Split* training);

}  // namespace yoke
