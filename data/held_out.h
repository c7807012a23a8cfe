// The splits that training and scoring use. A dataset without a `val` split holds out a share of `train`.
//
//   const ReadSplit read = [&](const std::string& name) { return scan_split(dataset, name, threads,
//   warnings); }; const auto [training, validation] = read_training_splits(dataset, read);
#pragma once

#include <functional>

#include "data/dataset.h"

namespace yoke {

class DatasetFile;

/// Reads a split that the dataset's file lists.
using ReadSplit = std::function<Split(const std::string& name)>;

struct TrainingSplits {
  Split training, validation;
  /// Whether validation has training images, as the user has been told.
  bool do_overlap = false;
};

/// Moves about `share` of the images to validation. Each image's side follows from its contents alone, so it
/// stays there when images are added, renamed or moved, and copies of an image stay together. Only in a small
/// dataset, where chance would miss the share by more than half, do the other images have a say. Both sides
/// get labelled images; if that is impossible, validation gets none at all.
TrainingSplits hold_out(Split examples, double share);

/// `train` and `val`, and says what it has held out. Unless `needs_scores`, a dataset that says nothing of
/// `val` is trained on whole, and validation gets some of the training images.
TrainingSplits read_training_splits(const DatasetFile& dataset, const ReadSplit& read,
                                    bool needs_scores = true);
/// The images that training takes for "train" or "val", or those of "test".
Split read_named_split(const DatasetFile& dataset, const std::string& name, const ReadSplit& read);

}  // namespace yoke
