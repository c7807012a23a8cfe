#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <vector>

namespace yoke {

struct Source {
  enum class Kind { image, video, stream, camera };

  std::string path;
  Kind kind;
  /// What its results are named after. No two sources have the same.
  std::string stem = {};
  /// Of an image that is already in memory, in BGR, BGRA or grey, or with the channels of the model. `path`
  /// then only names it.
  cv::Mat pixels = {};

  bool is_file() const { return kind == Kind::image || kind == Kind::video; }
  /// The name for messages. Of an address it has only the scheme and host, since the rest may hold a
  /// password.
  std::string name() const;
};

/// Each pattern is a file, a folder, a glob, a text file that lists those, an address, or a camera's number.
/// Refuses one that names nothing.
std::vector<Source> find_sources(const std::vector<std::string>& patterns);

// The two steps of `find_sources`, for a caller that also has images in memory.

void add_sources(const std::string& pattern, std::vector<Source>& sources);
void give_distinct_stems(std::vector<Source>& sources);

}  // namespace yoke
