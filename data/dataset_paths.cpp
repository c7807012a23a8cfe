#include "data/dataset_paths.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <set>

#include "data/read/folders.h"
#include "data/read/text_lines.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// As typed on any system. A Windows drive becomes a top folder, so that the path is absolute here too.
fs::path written_path(std::string text) {
  std::ranges::replace(text, '\\', '/');
  if (text.size() > 2 && std::isalpha(static_cast<unsigned char>(text[0])) != 0 && text.substr(1, 2) == ":/")
    return '/' + text;
  const char* home = std::getenv("HOME");
  return home != nullptr && text.starts_with("~/") ? home + text.substr(1) : text;
}

/// Without ".", and with ".." only at the start.
fs::path tidied(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

/// The folders that a relative path may be meant from. The Python trainers keep dataset files in their
/// checkout's data/, with paths from the checkout.
std::vector<fs::path> own_bases(const fs::path& folder) {
  if (folder.filename() == "data") return {folder, folder.parent_path()};
  return {folder};
}

/// The `datasets_dir` of Ultralytics' settings, if they exist.
std::optional<fs::path> ultralytics_datasets_folder() {
  const auto variable = [](const char* name, const char* below) {
    const char* value = std::getenv(name);
    return value != nullptr ? fs::path(value) / below : fs::path();
  };
  for (const fs::path& folder :
       {variable("YOLO_CONFIG_DIR", ""), variable("XDG_CONFIG_HOME", ""), variable("HOME", ".config")}) {
    if (folder.empty()) continue;
    const auto settings =
        nlohmann::json::parse(std::ifstream(folder / "Ultralytics/settings.json"), nullptr, false);
    const auto found = settings.find("datasets_dir");
    return found != settings.end() && found->is_string() ? std::optional(fs::path(found->get<std::string>()))
                                                         : std::nullopt;
  }
  return std::nullopt;
}

/// Where the Python trainers and Darknet start relative paths: in the working folder, in the checkout that
/// holds the dataset's file, or in a folder "datasets" in or beside those.
std::vector<fs::path> trainer_bases(const fs::path& folder, int levels_above) {
  std::error_code gone;
  const fs::path working = fs::current_path(gone);
  std::vector<fs::path> bases{working, working / "datasets", working.parent_path() / "datasets"};
  fs::path above = folder;
  for (int level = 0; level <= levels_above; ++level, above = above.parent_path())
    bases.insert(bases.end(), {above, above / "datasets"});
  if (const std::optional<fs::path> own = ultralytics_datasets_folder()) bases.push_back(*own);
  std::erase_if(bases, [](const fs::path& base) { return !base.is_absolute() || !is_folder(base); });
  return bases;
}

/// The folders in `folder` that an archive may have been unpacked to.
std::vector<fs::path> inner_bases(const fs::path& folder) {
  static const std::set<std::string> never_data{"annotations", "labels", "masks", "runs"};
  std::vector<fs::path> bases;
  try {
    for (const std::string& name : FolderContents(folder).folders) {
      if (!never_data.contains(lower_case(name))) bases.push_back(folder / name);
    }
  } catch (const InputError&) {
    return {};
  }
  std::ranges::sort(bases);
  return bases;
}

/// What is left of `path` after `start`, if it starts so.
std::optional<fs::path> rest_after(const fs::path& start, const fs::path& path) {
  if (start.is_absolute() != path.is_absolute()) return std::nullopt;
  auto [unmatched, name] = std::ranges::mismatch(start, path);
  if (unmatched != start.end()) return std::nullopt;
  fs::path rest;
  for (; name != path.end(); ++name) rest /= *name;
  return rest;
}

}  // namespace

DatasetPaths::DatasetPaths(const fs::path& folder, const std::string& path_key,
                           const std::vector<std::string>& splits)
    : folder_(without_dots(folder)), path_key_(written_path(path_key)) {
  const std::vector<fs::path> bases = own_bases(folder_);
  const auto found =
      std::ranges::find_if(bases, [&](const fs::path& base) { return is_present(base / path_key_); });
  root_ = written_root_ = without_dots((found != bases.end() ? *found : folder_) / path_key_);
  for (const std::string& entry : splits) {
    if (!anchor_) anchor_ = usual_reading(entry);
  }
  if (anchor_) return;
  if (found == bases.end()) root_ = folder_;
  for (const std::string& entry : splits) {
    const std::vector<Substitution> readings = guesses(with_path_key(entry));
    if (readings.empty()) continue;
    if (readings.size() > 1) return;
    anchor_ = readings[0];
    const std::optional<fs::path> rest = rest_after(anchor_->written, tidied(path_key_));
    root_ = without_dots(anchor_->base / rest.value_or(""));
    return;
  }
}

fs::path DatasetPaths::with_path_key(const std::string& entry) const {
  const fs::path written = written_path(entry);
  // Roboflow's ../train/images lies in the dataset's folder, and people add a `path` to such files.
  const bool is_roboflows = !path_key_.empty() && written.native().starts_with("../");
  return tidied(path_key_ / (is_roboflows ? fs::path(written.native().substr(3)) : written));
}

std::optional<DatasetPaths::Substitution> DatasetPaths::usual_reading(const std::string& entry) const {
  const fs::path written = written_path(entry);
  std::vector<fs::path> places;
  for (const fs::path& base : own_bases(written_root_)) places.push_back(base / written);
  // Roboflow writes ../train/images, or PROJECT/train/images, for a folder beside data.yaml.
  for (const std::string& prefix : {std::string("../"), written_root_.filename().string() + "/"}) {
    if (written.native().starts_with(prefix))
      places.push_back(written_root_ / written.native().substr(prefix.size()));
  }
  const auto found = std::ranges::find_if(places, is_present);
  if (found == places.end()) return std::nullopt;
  // An absolute path that exists shows nothing about the relative ones, nor about other machines' paths.
  if (written.is_absolute())
    return Substitution{tidied(written).parent_path(), written.parent_path(), *found};
  const bool is_roboflows = found - places.begin() >= std::ssize(own_bases(written_root_));
  if (is_roboflows && path_key_.empty()) return Substitution{*written.begin(), written_root_, *found};
  return Substitution{path_key_.empty() ? "" : tidied(path_key_), written_root_, *found};
}

/// All the different places that `written` can mean, in the likeliest way of reading it that finds any.
std::vector<DatasetPaths::Substitution> DatasetPaths::guesses(const fs::path& written) const {
  std::vector<Substitution> found;
  if (written.native().size() >= PATH_MAX) return found;
  const std::vector<fs::path> names(written.begin(), written.end());
  const auto look = [&](const std::vector<fs::path>& bases, size_t fewest_dropped, size_t most_dropped) {
    std::set<FileId> seen;
    for (size_t dropped = fewest_dropped; dropped <= most_dropped && dropped < names.size(); ++dropped) {
      fs::path start;
      fs::path rest;
      for (size_t i = 0; i < names.size(); ++i) (i < dropped ? start : rest) /= names[i];
      // A last name such as "images" or "train" proves little beside a longer match.
      const size_t kept = names.size() - dropped;
      if (rest.is_absolute() || (kept == 1 && !found.empty())) continue;
      for (const fs::path& base : bases) {
        const fs::path place = without_dots(base / rest);
        if (is_present(place) && seen.insert(id_of_file(place)).second) found.push_back({start, base, place});
      }
    }
    return !found.empty();
  };
  // Ultralytics keeps its dataset files in ultralytics/cfg/datasets, three levels into its checkout.
  if (look(trainer_bases(folder_, 4), 0, 0) || look(trainer_bases(folder_, 1), 1, names.size())) return found;
  look(inner_bases(folder_), 0, names.size());
  return found;
}

PathReading DatasetPaths::find(const std::string& entry, bool is_split) const {
  const fs::path plain = without_dots(written_root_ / written_path(entry));
  if (const std::optional<Substitution> usual = usual_reading(entry)) {
    const fs::path place = without_dots(usual->place);
    return {place, true, place != plain};
  }
  const fs::path written = with_path_key(entry);
  if (const std::optional<fs::path> rest = anchor_ ? rest_after(anchor_->written, written) : std::nullopt) {
    const fs::path place = without_dots(anchor_->base / *rest);
    if (is_present(place)) return {place, true, true};
    if (is_split) return {written.is_relative() && anchor_->base == written_root_ ? plain : place};
  }
  const std::vector<Substitution> readings = guesses(written);
  if (readings.size() == 1) return {readings[0].place, true, true};
  PathReading missing{plain};
  for (const Substitution& reading : readings) missing.rivals.push_back(reading.place);
  return missing;
}

}  // namespace yoke
