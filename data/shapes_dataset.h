#pragma once

#include <string>
#include <vector>

#include "engine/io/files.h"

namespace yoke {

struct ShapesDataset {
  /// One of `tasks`.
  std::string task = "detect";
  int training_images = 512, validation_images = 64;
  int side = 128;
  uint64_t seed = 0;

  static std::vector<std::string> tasks();

  /// Draws simple shapes on noise, in YOLO's layout, and returns what --data takes: the path of data.yaml or,
  /// for class folders, the folder itself. The folder must be new or empty.
  fs::path write(const fs::path& folder) const;
};

}  // namespace yoke
