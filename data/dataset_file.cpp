#include "data/dataset_file.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "data/read/coco_file.h"
#include "data/read/folders.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

constexpr int max_names = 20000;

fs::path yaml_in(const fs::path& path) {
  if (!is_folder(path)) return path;
  require(is_present(path / "data.yaml"),
          "{} has no data.yaml; write one with 'train:' and 'val:', which name the images, and 'names:'",
          path.string());
  return path / "data.yaml";
}

fs::path written_path(std::string text) {
  std::ranges::replace(text, '\\', '/');
  const char* home = std::getenv("HOME");
  return home != nullptr && text.starts_with("~/") ? home + text.substr(1) : text;
}

/// The Python trainers keep dataset files in their checkout's data/, with paths from the checkout.
fs::path under(const fs::path& folder, const fs::path& written) {
  const fs::path from_checkout = folder.parent_path() / written;
  const bool is_upstreams =
      folder.filename() == "data" && !is_present(folder / written) && is_present(from_checkout);
  return is_upstreams ? from_checkout : folder / written;
}

std::vector<std::string> listed_names(const YamlFile& file, const YAML::Node& node) {
  const auto count = static_cast<int>(node.size());
  std::vector<std::string> names(count);
  std::vector<bool> named(count);
  int position = 0;
  for (const auto& entry : node) {
    const int id = node.IsMap() ? file.integer(entry.first, "a class id", 0, count - 1) : position++;
    require(!named[id], "{}: class {} is named twice", file.where(node), id);
    named[id] = true;
    names[id] = file.text(node.IsMap() ? entry.second : YAML::Node(entry), "a class name");
  }
  return names;
}

}  // namespace

std::vector<std::string> read_names_file(const fs::path& path) {
  const std::string text = read_text(path);
  const std::vector<std::string_view> lines = lines_of(trimmed(text));
  return {lines.begin(), lines.end()};
}

DatasetFile::DatasetFile(const fs::path& path, bool single_class)
    : path_(yaml_in(path)), file_(NamedText::read(path_)), root_(fs::absolute(path_).parent_path()) {
  if (file_.has("path"))
    root_ = under(without_dots(root_), written_path(file_.text(file_.at("path"), "'path'")));
  root_ = without_dots(root_);
  if (file_.has("channels")) {
    const YAML::Node channels = file_.at("channels");
    require(file_.integer(channels, "'channels'", 1, 1 << 16) == 3,
            "{}: 'channels' must be 3, since every model takes RGB; without the key, grey images are read as "
            "that",
            file_.where(channels));
  }
  names_ = read_names();
  scheme_ = {static_cast<int>(names_.size()), {}, single_class, file_.has("kpt_shape")};
  for (int id = 0; id < scheme_.classes; ++id) scheme_.ids.emplace(trimmed(names_[id]), id);
  if (single_class && names_.size() > 1) names_ = {"item"};
}

/// For a data.yaml without names: looks in the files where labelling tools export them.
std::vector<std::string> DatasetFile::find_names() const {
  std::vector<std::string> names;
  const bool is_split_there = file_.has("train_json") || file_.has("train");
  for (const Source& source : is_split_there ? sources("train") : std::vector<Source>()) {
    if (source.json.empty()) continue;
    const CocoFile coco(source.json);
    for (const auto& category : coco.categories) {
      if (names.size() <= max_names && std::ranges::count(names, category.second) == 0)
        names.push_back(category.second);
    }
  }
  for (const char* name : {"classes.txt", "obj.names"}) {
    if (names.empty() && is_present(root_ / name)) names = read_names_file(root_ / name);
  }
  return names;
}

std::vector<std::string> DatasetFile::read_names() const {
  const int declared = file_.has("nc") ? file_.integer(file_.at("nc"), "'nc'", 1, max_names) : 0;
  std::vector<std::string> names;
  if (!file_.has("names") && (declared == 0 || file_.has("train_json"))) names = find_names();
  if (!file_.has("names") && names.empty() && declared > 0) {
    for (int id = 0; id < declared; ++id) names.push_back(std::to_string(id));
    return names;
  }
  const std::string place = file_.has("names") ? file_.where(file_.at("names")) : path_.string();
  if (names.empty() && file_.has("names")) {
    const YAML::Node node = file_.at("names");
    const bool is_file =
        node.IsScalar() && (node.Scalar().ends_with(".txt") || node.Scalar().ends_with(".names"));
    names = is_file ? read_names_file(locate("names").front()) : listed_names(file_, node);
  }
  require(!names.empty() && names.size() <= max_names,
          "{}: 'names' must list from 1 to {} classes, as in [cat, dog]", place, max_names);
  require(declared == 0 || declared == std::ssize(names), "{}: nc is {}, but there are {} names", place,
          declared, names.size());
  const auto garbled = std::ranges::find_if_not(names, is_utf8);
  require(garbled == names.end(), "{}: the name of class {} is not UTF-8; save the file as UTF-8", place,
          garbled - names.begin());
  return names;
}

std::vector<fs::path> DatasetFile::locate(const std::string& key) const {
  std::vector<fs::path> paths;
  const auto add = [&](const YAML::Node& entry) {
    const std::string written = written_path(file_.text(entry, "'" + key + "'"));
    require(!written.empty(), "{}: {} is empty", file_.where(entry), key);
    fs::path path = under(root_, written);
    // Roboflow writes ../train/images, or PROJECT/train/images, for a folder beside data.yaml.
    for (const std::string& prefix : {std::string("../"), root_.filename().string() + "/"}) {
      const fs::path beside = root_ / written.substr(written.starts_with(prefix) ? prefix.size() : 0);
      if (is_present(beside) && !is_present(path)) path = beside;
    }
    require(is_present(path), "{}: {}: {} does not exist", file_.where(entry), key,
            path.lexically_normal().string());
    paths.push_back(without_dots(path));
  };
  const YAML::Node node = file_.at(key);
  if (!node.IsSequence()) add(node);
  for (size_t i = 0; node.IsSequence() && i < node.size(); ++i) add(node[i]);
  return paths;
}

std::vector<DatasetFile::Source> DatasetFile::sources(const std::string& split) const {
  const std::string json_key = split + "_json";
  const std::vector<fs::path> entries = locate(split);
  const std::vector<fs::path> jsons = file_.has(json_key) ? locate(json_key) : std::vector<fs::path>();
  require(jsons.empty() || (jsons.size() == entries.size() && std::ranges::all_of(entries, is_folder)),
          "{} must name one folder of images for each file in {}", where(split), json_key);
  std::vector<Source> sources;
  std::map<std::pair<fs::path, fs::path>, size_t> seen;
  for (size_t i = 0; i < entries.size(); ++i) {
    require(entries[i].extension() != ".json", "{} must name the images; give their COCO annotations as '{}'",
            where(split), json_key);
    const fs::path roboflow = entries[i] / "_annotations.coco.json";
    fs::path json = jsons.empty() ? fs::path() : jsons[i];
    if (json.empty() && is_present(roboflow)) json = roboflow;
    const auto [earlier, is_new] = seen.try_emplace({entries[i], json}, sources.size());
    if (is_new) sources.push_back({entries[i], json});
    sources[earlier->second].is_repeated = !is_new;
  }
  return sources;
}

std::string DatasetFile::where(const std::string& split) const {
  return file_.where(file_.at(split)) + ": " + split;
}

}  // namespace yoke
