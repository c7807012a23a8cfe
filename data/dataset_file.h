#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/class_map.h"
#include "data/dataset_paths.h"
#include "data/read/folders.h"
#include "data/read/label_file.h"
#include "engine/io/yaml_file.h"

namespace yoke {

/// A data.yaml, or Darknet's .data file. data/dataset_paths.h has the rules for the paths in it.
class DatasetFile {
 public:
  /// One of the entries that a split lists.
  struct Source {
    /// A folder or a list file. Empty for the images that the split lists itself, which are in `listed`.
    fs::path images;
    /// COCO annotations, or empty.
    fs::path json;
    /// Whether the split names it more than once.
    bool is_repeated = false;
    std::vector<std::string> listed{};
  };
  /// The share of `train` that stands in for `val`.
  struct HeldOut {
    double share;
    /// Whether the file gives that number.
    bool is_chosen;
    /// Such as "data.yaml has no val split".
    std::string reason;
  };

  static constexpr int max_names = 20000;

  /// `path` may also be the file's folder. With `single_class`, every object is of class 0.
  explicit DatasetFile(const fs::path& path, bool single_class = false);

  const fs::path& path() const { return path_; }
  const fs::path& root() const { return paths_.root(); }
  /// After `rename`, `ignore` and `drop`, and of all its `sources`.
  const std::vector<std::string>& names() const { return names_; }
  const LabelScheme& scheme() const { return scheme_; }
  /// The classes as its own label files have them, and what becomes of those.
  LabelScheme file_scheme() const;
  const ClassMapping& class_map() const { return class_map_; }
  /// The datasets under its key `sources`; data/joining.h makes one split of theirs.
  const std::vector<DatasetFile>& parts() const { return parts_; }
  /// Of such a part: its path as that key has it.
  const std::string& title() const { return title_; }
  /// Whether the file itself names the images of a split.
  bool lists(const std::string& split) const;
  /// Whether there is no file, and `path()` is a folder of class folders; see data/read/class_folders.h.
  bool is_class_folders() const { return is_folder(path_); }
  /// The images' channels, if the file states them. Without that, they are read as RGB.
  std::optional<int> channels() const { return channels_; }
  /// For the keys that only one task reads. It is a source's file if only that describes the keypoints.
  const YamlFile& yaml() const;
  /// `split` is "train", "val" or "test".
  std::vector<Source> sources(const std::string& split) const;
  /// The images of a source that has no COCO annotations.
  FoundImages images_of(const Source& source, const ThreadPool& threads) const;
  /// Nothing if the file lists a `val` split, or leaves that to its `sources`.
  const std::optional<HeldOut>& held_out() const { return held_out_; }
  /// The place of a split for messages, such as "data.yaml:2: val".
  std::string where(const std::string& split) const;

 private:
  /// Reads the file as it stands, with the `names` of its own label files.
  struct AsWritten {};
  DatasetFile(const fs::path& path, AsWritten /*tag*/);

  bool is_joined() const;
  void read_parts(const ClassRules& shared_rules);
  /// The `channels` that any of the files states hold for all.
  void share_channels();
  DatasetFile read_part(const YAML::Node& data, const std::vector<ClassRules>& outer_rules) const;
  /// The key under which the file has a split, which for `val` has other spellings.
  std::string key_of(const std::string& split) const;
  std::vector<YAML::Node> entries_of(const std::string& key) const;
  std::optional<HeldOut> read_held_out() const;
  fs::path locate(const std::string& key, const YAML::Node& entry, bool is_split) const;
  void require_own_place(const std::string& key, const YAML::Node& entry, const fs::path& place) const;
  std::vector<std::string> read_names() const;
  std::vector<std::string> find_names() const;

  fs::path path_;
  bool is_darknet_;
  YamlFile file_;
  DatasetPaths paths_;
  std::optional<int> channels_;
  std::optional<HeldOut> held_out_;
  std::vector<std::string> names_;
  LabelScheme scheme_;
  ClassMapping class_map_;
  std::vector<DatasetFile> parts_;
  std::string title_;
  /// The guesses that the user has been told of.
  mutable std::set<std::string> announced_;
};

/// The names in a list, or in a mapping from class ids.
std::vector<std::string> listed_names(const YamlFile& file, const YAML::Node& node);
/// The names in a file such as classes.txt or obj.names: one on each line.
std::vector<std::string> read_names_file(const fs::path& path);

}  // namespace yoke
