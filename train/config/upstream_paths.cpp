#include "train/config/upstream_paths.h"

#include <fmt/ranges.h>

#include <set>

#include "engine/io/log.h"
#include "graph/shipped.h"
#include "graph/weights/checkpoint.h"

namespace yoke {
namespace {

/// Looks in `folder` and in its subfolders, but no deeper, since whole datasets often lie there.
std::string find_in_checkout(const std::string& name, const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  if (name.empty() || file.has_parent_path() || fs::exists(name, absent)) return name;
  std::set<std::string> found;
  const auto look_in = [&](const fs::path& place) {
    if (fs::is_regular_file(place / file, absent)) found.insert(place / file);
  };
  look_in("");
  look_in(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.is_directory(absent)) look_in(entry.path());
  }
  if (found.empty()) return name;
  require(found.size() == 1, "{} could be {}; give its path", name, fmt::join(found, " or "));
  say("{} is taken to be {}.", name, *found.begin());
  return *found.begin();
}

}  // namespace

std::string data_file_meant_by(const std::string& name) {
  const fs::path among_datasets = fs::path("datasets") / name;
  std::error_code absent;
  if (!name.empty() && !fs::exists(name, absent) && fs::exists(among_datasets, absent)) {
    say("{} is taken to be {}.", name, among_datasets.string());
    return among_datasets;
  }
  return find_in_checkout(name, fs::path(name).has_extension() ? name : name + ".yaml", "data");
}

std::string model_file_meant_by(const std::string& name) {
  return find_in_checkout(name, name, "models");
}

std::string weights_meant_by(const std::string& path) {
  const fs::path own = fs::path(path).replace_extension(".safetensors");
  std::error_code absent;
  if (!path.ends_with(".pt") || fs::exists(path, absent) || !fs::is_regular_file(own, absent)) return path;
  say("{} is taken to be {}.", path, own.string());
  return own;
}

bool names_model_file(const fs::path& name) {
  const fs::path extension = name.extension();
  return extension.empty() || extension == ".yaml" || extension == ".yml" || extension == ".cfg";
}

bool holds_weights(const std::string& name) {
  return name.ends_with(".pt") || name.ends_with(".safetensors");
}

NamedText model_definition(const std::string& name) {
  return holds_weights(name) ? Checkpoint::read(name).definition : find_model_file(name);
}

}  // namespace yoke
