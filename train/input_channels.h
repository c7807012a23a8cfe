// How a run's model and its images come to have the same channels.
#pragma once

#include "data/dataset_file.h"
#include "engine/threads.h"
#include "train/setup.h"

namespace yoke {

/// Gives the model the dataset's `channels`, and adapts the starting weights to them. A resumed run keeps its
/// own. Refuses a model that takes more than the dataset has.
void choose_input_channels(const TrainConfig& config, const DatasetFile* dataset,
                           std::optional<Checkpoint>& start, ModelFile& file);

/// The ranges that the run reads its images by: those of a resumed run, or else those of `training`.
ChannelRanges choose_channel_ranges(const Setup& setup, const StartingWeights& weights,
                                    const DatasetFile& dataset, const Split& training,
                                    const ThreadPool& threads);

/// Says that the augmentations of colour do not apply to stacks, if any is turned on.
void say_unused_colour_keys(const Setup& setup);

}  // namespace yoke
