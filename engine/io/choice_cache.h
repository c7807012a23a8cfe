#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/io/files.h"

namespace yoke {

/// Choices that were costly to make, kept as lines of "number key". Losing the file only costs time.
class ChoiceCache {
 public:
  explicit ChoiceCache(fs::path path);

  const fs::path& path() const { return path_; }
  /// If the file is not writable, choices last only as long as this object.
  bool is_writable() const { return is_writable_; }
  const std::map<std::string, size_t>& all() const { return choices_; }
  std::optional<size_t> find(const std::string& key) const;
  /// Replaces any earlier choice for the key.
  void remember(const std::string& key, size_t choice);

 private:
  fs::path path_;
  bool is_writable_;
  std::map<std::string, size_t> choices_;
};

}  // namespace yoke
