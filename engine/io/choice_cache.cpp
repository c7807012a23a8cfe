#include "engine/io/choice_cache.h"

#include <fstream>

#include "engine/error.h"

namespace yoke {

ChoiceCache::ChoiceCache(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  create_directories(path_.parent_path(), error);
  is_writable_ = std::ofstream(path_, std::ios::app).good();
  std::ifstream file(path_);
  size_t choice = 0;
  for (std::string key; file >> choice >> std::ws && std::getline(file, key);) choices_[key] = choice;
}

std::optional<size_t> ChoiceCache::find(const std::string& key) const {
  const auto found = choices_.find(key);
  return found == choices_.end() ? std::nullopt : std::optional(found->second);
}

void ChoiceCache::remember(const std::string& key, size_t choice) {
  if (find(key) == choice) return;
  choices_[key] = choice;
  // One short append, so that runs side by side can share the file.
  std::ofstream(path_, std::ios::app) << fmt::format("{} {}\n", choice, key);
}

}  // namespace yoke
