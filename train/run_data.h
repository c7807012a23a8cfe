#pragma once

#include <map>

#include "engine/process_group.h"
#include "train/job.h"

namespace yoke {

struct RunData {
  std::vector<std::string> names;
  Split training, validation;

  /// All ranks call this together.
  static RunData read(const DatasetFile& dataset, const Job& job, ProcessGroup& group);
  /// How 16-bit images are read, which the weights must store.
  const std::optional<PixelRange>& pixel_range() const { return training.front().pixel_range; }
  /// What tells it from other data, by the names that a message would use.
  std::map<std::string, std::string> identity() const;
};

}  // namespace yoke
