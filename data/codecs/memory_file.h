#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace yoke {

/// A file in memory, behind the read, write and seek callbacks that codec libraries ask for. To read bytes
/// that lie elsewhere, set `contents`. To write, start with an empty one and take `written` at the end.
struct MemoryFile {
  std::string_view contents = {};
  std::string written = {};
  /// May be past the end.
  size_t position = 0;

  /// Returns how many bytes there were.
  size_t read(void* to, size_t count) {
    count = contents.copy(static_cast<char*>(to), count, std::min(position, contents.size()));
    position += count;
    return count;
  }

  size_t write(const void* from, size_t count) {
    written.resize(std::max(written.size(), position));
    written.replace(position, count, static_cast<const char*>(from), count);
    contents = written;
    position += count;
    return count;
  }

  /// The file that a library hands back to a callback as its user data.
  static MemoryFile& at(void* user_data) { return *static_cast<MemoryFile*>(user_data); }
};

}  // namespace yoke
