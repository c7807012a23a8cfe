#include "data/dataset_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "data/read/class_folders.h"
#include "data/read/coco_file.h"
#include "data/read/darknet_data.h"
#include "data/read/text_lines.h"
#include "engine/io/log.h"
#include "graph/channel_ranges.h"

namespace yoke {
namespace {

constexpr double usual_held_out_share = 0.1;
constexpr std::array split_names{"train", "val", "test"};

fs::path dataset_file_in(const fs::path& path) {
  if (!is_folder(path)) return path;
  if (is_present(path / "data.yaml")) return path / "data.yaml";
  std::vector<std::string> names = FolderContents(path).files;
  std::erase_if(names, [&](const std::string& name) {
    if (name.ends_with(".data")) return !is_darknet_data(path / name);
    const bool is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
    if (!is_yaml) return true;
    const std::string text = '\n' + read_text_start(path / name, 1 << 20);
    return text.find("\ntrain:") == std::string::npos && text.find("\nsources:") == std::string::npos;
  });
  std::ranges::sort(names);
  if (names.empty()) return path;
  require(names.size() == 1, "{} has no data.yaml; name one of {}", path.string(), fmt::join(names, ", "));
  say("{} has no data.yaml, so its {} is read.", path.string(), names[0]);
  return path / names[0];
}

NamedText read_dataset_text(const fs::path& path) {
  if (is_folder(path)) {
    const std::optional<std::string> text = describe_class_folders(path);
    require(text.has_value(),
            "{} has no data.yaml; write one with 'train:' and 'val:', which name the images, and 'names:'. A "
            "classifier needs none, but a folder of images for each class",
            path.string());
    return {path.string(), *text};
  }
  return is_darknet_data(path) ? read_darknet_data(path) : NamedText::read(path);
}

/// Whether a path is that folder or below it, as both are written.
bool lies_in(std::string path, std::string folder) {
  for (std::string* text : {&path, &folder}) {
    std::ranges::replace(*text, '\\', '/');
    *text = (fs::path(*text) / "").lexically_normal();
  }
  return path.starts_with(folder);
}

/// A number such as 0.2 or 20%.
std::optional<double> parse_share(std::string_view text) {
  if (!text.ends_with('%')) return parse_number(text);
  const std::optional<double> percent = parse_number(trimmed(text.substr(0, text.size() - 1)));
  return percent ? std::optional(*percent / 100) : std::nullopt;
}

}  // namespace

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

std::vector<std::string> read_names_file(const fs::path& path) {
  const std::string text = read_text(path);
  const std::vector<std::string_view> lines = lines_of(trimmed(text));
  return {lines.begin(), lines.end()};
}

DatasetFile::DatasetFile(const fs::path& path, AsWritten /*tag*/)
    : path_(dataset_file_in(path)), is_darknet_(is_darknet_data(path_)), file_(read_dataset_text(path_)) {
  std::vector<std::string> first_entries;
  for (const char* split : split_names) {
    const std::vector<YAML::Node> entries = entries_of(key_of(split));
    if (!entries.empty() && !entries[0].Scalar().empty()) first_entries.push_back(entries[0].Scalar());
  }
  paths_ = DatasetPaths(is_class_folders() ? fs::absolute(path_) : fs::absolute(path_).parent_path(),
                        file_.has("path") ? file_.text(file_.at("path"), "'path'") : "", first_entries);
  held_out_ = read_held_out();
  if (file_.has("channels"))
    channels_ = file_.integer(file_.at("channels"), "'channels'", 1, max_stack_channels);
  if (file_.has("names") || !is_joined()) names_ = read_names();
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
    if (names.empty() && is_present(root() / name)) names = read_names_file(root() / name);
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
    const bool is_file = node.IsScalar() && (is_darknet_ || node.Scalar().ends_with(".txt") ||
                                             node.Scalar().ends_with(".names"));
    names = is_file ? read_names_file(locate("names", node, false)) : listed_names(file_, node);
    if (is_file && std::ssize(names) - std::ranges::count(names, "") == declared) std::erase(names, "");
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

std::string DatasetFile::key_of(const std::string& split) const {
  for (const char* key : {"val", "validation", "valid"}) {
    if (split == "val" && file_.has(key)) return key;
  }
  return split;
}

std::vector<YAML::Node> DatasetFile::entries_of(const std::string& key) const {
  if (!file_.has(key)) return {};
  const YAML::Node node = file_.at(key);
  if (!node.IsSequence()) return {node};
  std::vector<YAML::Node> entries;
  for (const YAML::Node& entry : node) entries.push_back(entry);
  return entries;
}

std::optional<DatasetFile::HeldOut> DatasetFile::read_held_out() const {
  const std::vector<YAML::Node> entries = entries_of(key_of("val"));
  const bool is_one_text = entries.size() == 1 && entries[0].IsScalar();
  const std::string text = is_one_text ? entries[0].Scalar() : "";
  if (entries.empty() || (is_one_text && text.empty())) {
    // These annotations would otherwise be passed over in silence.
    if (file_.has("val_json")) return std::nullopt;
    return HeldOut{usual_held_out_share, false, path_.string() + " has no val split"};
  }
  if (!is_one_text) return std::nullopt;
  const PathReading reading = paths_.find_split(text);
  if (reading.exists || !reading.rivals.empty()) return std::nullopt;
  // Darknet trains without reading this list, so many .data files name one that was never written.
  if (is_darknet_ && !parse_share(text))
    return HeldOut{usual_held_out_share, false, fmt::format("{}: {} does not exist", where("val"), text)};
  // Python's formatted strings write that for a missing value.
  if (text == "None") return HeldOut{usual_held_out_share, false, where("val") + " is None"};
  const std::optional<double> share = parse_share(text);
  if (!share) return std::nullopt;
  require(*share > 0 && *share < 1,
          "{}: {} is neither a folder nor a share of train between 0 and 1, such as 0.2", where("val"), text);
  return HeldOut{*share, true, fmt::format("{} is {}", where("val"), text)};
}

/// Refuses a guess that would make one split of two, such as "images" for both a/images and b/images.
void DatasetFile::require_own_place(const std::string& key, const YAML::Node& entry,
                                    const fs::path& place) const {
  for (const char* split : split_names) {
    for (const YAML::Node& other : entries_of(key_of(split))) {
      if (other.Scalar().empty() || is_image_name(other.Scalar()) || lies_in(other.Scalar(), entry.Scalar()))
        continue;
      const PathReading theirs = paths_.find_split(other.Scalar());
      require(!theirs.exists || !lies_in(theirs.path, place),
              "{}: {}: {} does not exist, and {}, which ends alike, holds the images of {}; correct the path",
              file_.where(entry), key, entry.Scalar(), place.string(), other.Scalar());
    }
  }
}

fs::path DatasetFile::locate(const std::string& key, const YAML::Node& entry, bool is_split) const {
  const std::string written = file_.text(entry, "'" + key + "'");
  require(!written.empty(), "{}: {} is empty", file_.where(entry), key);
  const PathReading reading = is_split ? paths_.find_split(written) : paths_.find_file(written);
  const std::string place = fmt::format("{}: {}", file_.where(entry), key);
  const std::vector<std::string> rivals(reading.rivals.begin(), reading.rivals.end());
  // Escapes show what double quotes have made of a Windows path's backslashes.
  const bool has_escapes = std::ranges::any_of(written, [](unsigned char letter) { return letter < ' '; });
  require(reading.exists || !has_escapes,
          "{}: {:?} does not exist; write a path with backslashes in single quotes", place, written);
  require(rivals.empty(), "{}: {} does not exist, and could mean {}; write the one that you mean", place,
          written, fmt::join(rivals, " or "));
  // A Windows path is shown as it was typed, without the slash that makes it absolute here.
  const bool is_on_drive = reading.path.native().find(":/") == 2;
  require(reading.exists, "{}: {} does not exist", place, reading.path.native().substr(is_on_drive ? 1 : 0));
  // Darknet's paths are from the folder that it runs in, so that reading is no guess.
  if (is_darknet_ && reading.path == without_dots(fs::absolute(written))) return reading.path;
  if (reading.is_guess && !announced_.contains(place + written)) {
    if (is_split) require_own_place(key, entry, reading.path);
    announced_.insert(place + written);
    say("{}: {} is taken to mean {}.", place, written, reading.path.string());
  }
  return reading.path;
}

std::vector<DatasetFile::Source> DatasetFile::sources(const std::string& split) const {
  const std::string key = key_of(split);
  const std::string json_key = file_.has(key + "_json") ? key + "_json" : split + "_json";
  require(file_.has(key), "{}: '{}' is missing", path_.string(), key);
  std::vector<fs::path> entries;
  std::vector<fs::path> jsons;
  Source own_list;
  for (const YAML::Node& entry : entries_of(key)) {
    if (is_image_name(entry.Scalar()) && !is_folder(root() / entry.Scalar())) {
      own_list.listed.push_back(entry.Scalar());
    } else {
      entries.push_back(locate(key, entry, true));
    }
  }
  for (const YAML::Node& entry : entries_of(json_key)) jsons.push_back(locate(json_key, entry, false));
  require(jsons.empty() || (jsons.size() == entries.size() && std::ranges::all_of(entries, is_folder)),
          "{} must name one folder of images for each file in {}", where(split), json_key);
  std::vector<Source> sources;
  std::map<std::pair<fs::path, fs::path>, size_t> seen;
  for (size_t i = 0; i < entries.size(); ++i) {
    require(entries[i].extension() != ".json", "{} must name the images; give their COCO annotations as '{}'",
            where(split), json_key);
    require(entries[i].extension() != ".xml" || is_folder(entries[i]),
            "{} must name the images; their XML is then found beside them", where(split));
    const fs::path roboflow = entries[i] / "_annotations.coco.json";
    fs::path json = jsons.empty() ? fs::path() : jsons[i];
    if (json.empty() && is_present(roboflow)) json = roboflow;
    const auto [earlier, is_new] = seen.try_emplace({entries[i], json}, sources.size());
    if (is_new) sources.push_back({entries[i], json});
    sources[earlier->second].is_repeated = !is_new;
  }
  if (!own_list.listed.empty()) sources.push_back(std::move(own_list));
  return sources;
}

FoundImages DatasetFile::images_of(const Source& source, const ThreadPool& threads) const {
  // Darknet's lists are in its folder "data", with paths from the folder above.
  const bool is_in_darknet = is_darknet_ && root().filename() == "data";
  if (!source.images.empty())
    return images_in(source.images, is_in_darknet ? root().parent_path() : root(), threads);
  ImageLocator locator({root(), without_dots(fs::absolute(path_).parent_path())});
  FoundImages found;
  for (const std::string& image : source.listed) locator.add(image, found);
  return found;
}

std::string DatasetFile::where(const std::string& split) const {
  return (is_class_folders() ? path_.string() : file_.where(file_.at(key_of(split)))) + ": " + split;
}

}  // namespace yoke
