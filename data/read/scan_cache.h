#pragma once

#include <optional>
#include <vector>

#include "data/read/image_facts.h"

namespace yoke {

/// What earlier scans found out about a split's images, kept in yoke's cache folder. Labels are always read
/// afresh. Losing the file, or being unable to write it, only costs time.
class ScanCache {
 public:
  /// `name` tells the splits of all datasets apart. `channels` are those that the dataset states.
  ScanCache(const std::string& name, size_t images, std::optional<int> channels = {});

  /// `inspect_image` or `inspect_stack`, unless the file is unchanged since an earlier scan. Threads may call
  /// it at once, each with its own `index`.
  ImageFacts inspect(size_t index, const std::string& path);
  void save();

 private:
  struct Entry {
    /// A hash of the path, size, inode and times. Programs can set back the time of modification, but not
    /// that of the last change.
    uint64_t key = 0;
    ImageFacts facts{};
  };

  fs::path path_;
  std::optional<int> channels_;
  /// In the order of their keys.
  std::vector<Entry> known_;
  std::vector<Entry> found_;
};

}  // namespace yoke
