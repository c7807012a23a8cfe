#pragma once

#include <string>
#include <vector>

namespace yoke {

struct Source {
  enum class Kind { image, video, stream, camera };

  std::string path;
  Kind kind;
  /// What its results are named after. No two sources have the same.
  std::string stem = {};

  bool is_file() const { return kind == Kind::image || kind == Kind::video; }
  /// The name for messages. Of an address it has only the scheme and host, since the rest may hold a
  /// password.
  std::string name() const;
};

/// Each pattern is a file, a folder, a glob, a text file that lists those, an address, or a camera's number.
/// Refuses one that names nothing.
std::vector<Source> find_sources(const std::vector<std::string>& patterns);

}  // namespace yoke
