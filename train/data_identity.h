#pragma once

#include "train/run_data.h"

namespace yoke {

/// What a checkpoint keeps of its dataset, to know it again wherever it has moved.
struct DataIdentity {
  /// The lowest fingerprints of the training images, which are a random sample that does not depend on their
  /// names or order.
  std::vector<uint64_t> sample = {};
  /// Digests of each split's images and labels. They are 0, and the sample is empty, in older checkpoints.
  uint64_t training = 0, validation = 0;

  static DataIdentity of(const RunData& data);
  /// Refuses `data` if it is another dataset than that of the run, which had these classes and so many
  /// training images. Says what has been edited.
  void require_continued_by(const RunData& data, const fs::path& file, const std::vector<std::string>& names,
                            int64_t training_images) const;
};

}  // namespace yoke
