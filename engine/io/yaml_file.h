#pragma once

#include <yaml-cpp/yaml.h>

#include <string>

#include "engine/error.h"
#include "engine/io/files.h"

namespace yoke {

/// A file's text, with the name that messages call it by.
struct NamedText {
  std::string name, text;

  static NamedText read(const fs::path& path);
};

/// A YAML mapping, whose faults are reported by file and line.
class YamlFile {
 public:
  explicit YamlFile(const NamedText& source);

  const YAML::Node& root() const { return root_; }
  /// Whether the key is there with a value.
  bool has(const std::string& key) const { return root_[key] && !root_[key].IsNull(); }
  /// Refuses a key that is absent or has no value.
  YAML::Node at(const std::string& key) const;

  /// Such as "model.yaml:12".
  std::string where(const YAML::Node& node) const;
  /// These refuse anything else, calling the value `what`.
  double number(const YAML::Node& node, const std::string& what, double lowest, double highest) const;
  int integer(const YAML::Node& node, const std::string& what, int lowest, int highest) const;
  std::string text(const YAML::Node& node, const std::string& what) const;

 private:
  std::string name_;
  YAML::Node root_;
};

}  // namespace yoke
