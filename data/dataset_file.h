#pragma once

#include <string>
#include <vector>

#include "data/read/label_file.h"
#include "engine/io/yaml_file.h"

namespace yoke {

/// A data.yaml. Its paths are relative to the file, or to its `path:`, and never to the working folder.
class DatasetFile {
 public:
  /// One of the entries that a split lists.
  struct Source {
    /// A folder or a list file.
    fs::path images;
    /// COCO annotations, or empty.
    fs::path json;
    /// Whether the split names it more than once.
    bool is_repeated = false;
  };

  /// `path` may also be the folder of data.yaml. With `single_class`, every object is of class 0.
  explicit DatasetFile(const fs::path& path, bool single_class = false);

  const fs::path& path() const { return path_; }
  const fs::path& root() const { return root_; }
  const std::vector<std::string>& names() const { return names_; }
  const LabelScheme& scheme() const { return scheme_; }
  /// For the keys that only one task reads.
  const YamlFile& yaml() const { return file_; }
  /// `split` is "train", "val" or "test".
  std::vector<Source> sources(const std::string& split) const;
  /// The place of a split for messages, such as "data.yaml:2: val".
  std::string where(const std::string& split) const;

 private:
  std::vector<fs::path> locate(const std::string& key) const;
  std::vector<std::string> read_names() const;
  std::vector<std::string> find_names() const;

  fs::path path_;
  YamlFile file_;
  fs::path root_;
  std::vector<std::string> names_;
  LabelScheme scheme_;
};

/// The names in a file such as classes.txt or obj.names: one on each line.
std::vector<std::string> read_names_file(const fs::path& path);

}  // namespace yoke
