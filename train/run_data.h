#pragma once

#include <map>

#include "data/dataset_file.h"
#include "engine/process_group.h"
#include "train/setup.h"

namespace yoke {

struct RunData {
  std::vector<std::string> names;
  Split training, validation;
  /// Those of the training images, with --tile.
  Split tiles = {};

  /// Scans both splits, and says what is wrong with them. All ranks call this together.
  static RunData read(const DatasetFile& dataset, const Setup& setup, const StartingWeights& weights,
                      ProcessGroup& group);
  /// What the samples of an epoch are made from.
  const Split& samples() const { return tiles.empty() ? training : tiles; }
  /// How 16-bit images are read, which the weights must store.
  const std::optional<PixelRange>& pixel_range() const { return training.front().pixel_range; }
  ChannelRanges channel_ranges() const {
    return training.stack_channels() > 0 ? *training.front().channel_ranges : ChannelRanges();
  }
  /// What tells this data from any other, by the names that a message would use.
  std::map<std::string, std::string> identity() const;
};

}  // namespace yoke
