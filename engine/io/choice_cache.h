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

  std::optional<size_t> find(const std::string& key) const;
  void remember(const std::string& key, size_t choice);

 private:
  fs::path path_;
  std::map<std::string, size_t> choices_;
};

}  // namespace yoke
