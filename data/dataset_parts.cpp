// The members of DatasetFile that read `sources`, `rename`, `ignore` and `drop`.
#include <algorithm>

#include "data/dataset_file.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

constexpr size_t most_parts = 1000;

void require_part_keys(const YamlFile& file, const YAML::Node& entry) {
  require(entry.IsMap() && entry["data"],
          "{}: each of the 'sources' needs the path of a data.yaml, as in '- data: street/data.yaml'",
          file.where(entry));
  std::set<std::string> keys;
  for (const auto& pair : entry) {
    const std::string key = file.text(pair.first, "a key");
    require(key == "data" || key == "rename" || key == "ignore" || key == "drop",
            "{}: a source has no key '{}'; it takes 'data', 'rename', 'ignore' and 'drop'",
            file.where(pair.first), key);
    require(keys.insert(key).second, "{}: '{}' is given twice; start each source with '-'",
            file.where(pair.first), key);
  }
}

}  // namespace

DatasetFile::DatasetFile(const fs::path& path, bool single_class) : DatasetFile(path, AsWritten()) {
  ClassRules rules = ClassRules::read(file_, file_.root());
  if (!rules.empty() && !names_.empty()) {
    class_map_ = ClassMapping(names_, {rules});
    names_.clear();
    class_map_.add_names_to(names_);
    require(!names_.empty(), "{}: 'ignore' and 'drop' leave none of its 'names'", path_.string());
    class_map_.resolve(names_, false);
  }
  rules.are_shared = true;
  if (is_joined()) read_parts(rules);
  scheme_ = {static_cast<int>(names_.size()), {}, single_class, yaml().has("kpt_shape")};
  for (int id = 0; id < scheme_.classes; ++id) scheme_.ids.emplace(trimmed(names_[id]), id);
  if (single_class && names_.size() > 1) names_ = {"item"};
}

// Beside `train`, people also use that key to note where their images came from.
bool DatasetFile::is_joined() const {
  const YAML::Node entries = file_.root()["sources"];
  if (!entries || !file_.has("train")) return entries.IsDefined();
  return entries.IsSequence() && std::any_of(entries.begin(), entries.end(), [](const YAML::Node& entry) {
           return entry.IsMap() ? entry["data"].IsDefined() : entry.Scalar().ends_with(".yaml");
         });
}

void DatasetFile::read_parts(const ClassRules& shared_rules) {
  const YAML::Node entries = file_.root()["sources"];
  require(entries.IsSequence() && entries.size() > 0 && entries.size() <= most_parts,
          "{}: 'sources' must list from 1 to {} datasets, as in '- data: street/data.yaml'",
          file_.where(entries), most_parts);
  require(!file_.has("train") && !file_.has("train_json"),
          "{} has both 'sources' and 'train'; give those images a data.yaml of their own, and list it as a "
          "source",
          path_.string());
  const bool has_names = !names_.empty();
  require(has_names || !(lists("val") || lists("test")),
          "{} has a split of its own beside its 'sources', so it needs the 'names' of that split's classes",
          path_.string());
  if (held_out_ && !held_out_->is_chosen) held_out_.reset();

  std::vector<bool> drops_others;
  for (const YAML::Node& entry : entries) {
    if (!entry.IsScalar()) require_part_keys(file_, entry);
    const ClassRules rules = entry.IsScalar() ? ClassRules() : ClassRules::read(file_, entry);
    parts_.push_back(read_part(entry.IsScalar() ? entry : entry["data"], {rules, shared_rules}));
    drops_others.push_back(rules.drops_others || shared_rules.drops_others);
    if (!has_names && !drops_others.back()) parts_.back().class_map_.add_names_to(names_);
    require(names_.size() <= max_names, "{}: its sources have over {} classes", path_.string(), max_names);
  }
  require(!names_.empty(), "{}: no class of its sources is left; list those to keep as 'names'",
          path_.string());
  if (file_.has("nc") && !has_names) {
    require(file_.integer(file_.at("nc"), "'nc'", 1, max_names) == std::ssize(names_),
            "{}: the sources have {} classes, so 'nc' is wrong; take it out", file_.where(file_.at("nc")),
            names_.size());
  }
  for (size_t i = 0; i < parts_.size(); ++i) parts_[i].class_map_.resolve(names_, drops_others[i]);
  share_channels();
}

void DatasetFile::share_channels() {
  for (const DatasetFile& part : parts_) {
    if (!channels_) channels_ = part.channels_;
    require(!part.channels_ || part.channels_ == channels_,
            "{}: its source {} has {} channels, but the joined dataset has {}", path_.string(), part.title_,
            part.channels_.value_or(0), channels_.value_or(0));
  }
  for (DatasetFile& part : parts_) part.channels_ = channels_;
}

DatasetFile DatasetFile::read_part(const YAML::Node& data, const std::vector<ClassRules>& outer_rules) const {
  const std::string written = file_.text(data, "a source's 'data'");
  // Every source's file is called data.yaml, so a guess would find another one.
  const PathReading reading = paths_.find_file(written);
  require(!written.empty() && reading.exists && !reading.is_guess, "{}: the source {} does not exist",
          file_.where(data), (root() / written).string());
  DatasetFile part(reading.path, AsWritten());
  require(!part.is_joined(), "{}: {} has 'sources' itself; list those here instead", file_.where(data),
          written);
  part.title_ = written;

  std::vector<ClassRules> stages{ClassRules::read(part.file_, part.file_.root())};
  stages.insert(stages.end(), outer_rules.begin(), outer_rules.end());
  part.class_map_ = ClassMapping(part.names_, stages);
  for (size_t id = 0; id < part.names_.size() && !part.file_.has("names"); ++id) {
    const ClassMapping::Entry& entry = part.class_map_.entries[id];
    require(
        entry.target != ClassMapping::unknown || entry.name != std::to_string(id),
        "{}: {} has no 'names', and sources are joined by name; add them there, or name its class {} here "
        "with 'rename: {{{}: cat}}'",
        file_.where(data), written, id, id);
  }
  part.scheme_.has_keypoints = part.file_.has("kpt_shape");
  return part;
}

const YamlFile& DatasetFile::yaml() const {
  if (file_.has("kpt_shape")) return file_;
  for (const char* key : {"flip_idx", "kpt_shape"}) {
    for (const DatasetFile& part : parts_) {
      if (part.file_.has(key)) return part.file_;
    }
  }
  return file_;
}

LabelScheme DatasetFile::file_scheme() const {
  return class_map_.entries.empty() ? scheme_ : class_map_.file_scheme(scheme_.has_keypoints);
}

bool DatasetFile::lists(const std::string& split) const {
  if (split == "val") return !read_held_out();
  const std::vector<YAML::Node> entries = entries_of(split);
  return !entries.empty() && !(entries[0].IsScalar() && entries[0].Scalar().empty());
}

}  // namespace yoke
