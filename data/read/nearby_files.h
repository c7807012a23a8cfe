#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/io/files.h"
#include "engine/threads.h"

namespace yoke {

/// Finds the files that may hold the labels of many images. They lie in the images' folder, in a folder above
/// it within the dataset, or in a folder "annotations" in one of those.
class NearbyFiles {
 public:
  explicit NearbyFiles(const fs::path& dataset_root) : root_(dataset_root) {}

  /// Those with this extension, or with any, the nearest first.
  std::vector<std::string> files_near(const std::string& folder, std::string_view extension = "");
  /// The folder that a nearby file's images are under.
  static std::string home_of(std::string_view file);

 private:
  const std::vector<std::string>& files_in(const std::string& folder);

  std::string root_;
  std::map<std::string, std::vector<std::string>> listed_;
};

}  // namespace yoke
