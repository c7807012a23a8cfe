// What data.yaml's `rename`, `ignore` and `drop` make of the classes in a dataset's label files.
//
//   ClassMapping map({"worker", "car", "DontCare"}, {ClassRules::read(yaml, yaml.root())});
//   map.resolve({"car", "person"});
//   map.entries[0].target;  // 1, with `rename: {worker: person}`
#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/read/label_file.h"
#include "engine/io/yaml_file.h"

namespace yoke {

/// Those keys in one place: a data.yaml, or an entry of its `sources`.
struct ClassRules {
  struct Rule {
    enum class Action { rename, ignore, drop };

    Action action;
    std::string name, new_name;
    /// Such as "data.yaml:3: rename".
    std::string place;
  };

  std::vector<Rule> rules{};
  /// `drop: others`.
  bool drops_others = false;
  /// Whether they are for all the sources of a dataset.
  bool are_shared = false;

  static ClassRules read(const YamlFile& file, const YAML::Node& keys);
  bool empty() const { return rules.empty() && !drops_others; }
};

struct ClassMapping {
  /// The targets of the classes that are not kept. An object of an `unknown` one refuses the dataset.
  static constexpr int ignored = -1, dropped = -2, unknown = -3;

  struct Entry {
    /// In the label files, and after the rules.
    std::string own_name, name;
    /// Its id in the dataset, or one of the above.
    int target = unknown;
    /// For a name that only a rule has, that rule's place.
    std::string rule_place{};
    bool is_rule_shared = false;
  };

  /// By their ids in the label files. The names that are `listed` come first, and then those that only rules
  /// have. It is empty if the label files' classes are the dataset's.
  std::vector<Entry> entries;
  size_t listed = 0;
  /// The entry of every name that has none of its own, or -1.
  int others = -1;
  /// Those of the dataset.
  int classes = 0;

  ClassMapping() = default;
  /// Each of the `stages` applies to the names that the one before has left.
  ClassMapping(const std::vector<std::string>& names, const std::vector<ClassRules>& stages);

  /// Appends the listed names that are kept, unless `names` has them.
  void add_names_to(std::vector<std::string>& names) const;
  /// Finds each kept class among the dataset's `names`. Those that are not there may be dropped.
  void resolve(const std::vector<std::string>& names, bool drops_others);
  /// For reading the label files.
  LabelScheme file_scheme(bool has_keypoints) const;

  /// Gives a scanned split the dataset's ids, and turns ignored objects into unlabelled regions. Each image
  /// also gets one for the classes that these files do not label. Returns which entries have an object.
  std::vector<bool> apply(LabelKind wanted, const std::string& file, Split& examples) const;
};

/// Finds names as they are written, or else in another letter case.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);

  /// -1 if it is not there.
  int find(std::string_view name) const;
  void add(std::string_view name);

 private:
  std::map<std::string, int, std::less<>> exact_, in_lower_case_;
  int size_ = 0;
};

}  // namespace yoke
