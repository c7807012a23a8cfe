#include "data/class_map.h"

#include <algorithm>
#include <set>

#include "data/read/text_lines.h"

namespace yoke {
namespace {

constexpr size_t most_class_rules = 20000;

/// `ignore: DontCare` is a list of one.
std::vector<YAML::Node> class_rule_items(const YAML::Node& node) {
  if (!node || node.IsNull()) return {};
  return node.IsSequence() ? std::vector<YAML::Node>(node.begin(), node.end()) : std::vector{node};
}

void apply_class_rule(const ClassRules::Rule& rule, ClassMapping::Entry& entry) {
  using enum ClassRules::Rule::Action;
  if (rule.action == rename) entry.name = rule.new_name;
  if (rule.action != rename)
    entry.target = rule.action == ignore ? ClassMapping::ignored : ClassMapping::dropped;
}

/// All rules look at the names as they were before, so two classes can swap names.
void apply_class_rules(const ClassRules& stage, std::vector<ClassMapping::Entry>& entries) {
  std::vector<std::string> names(stage.rules.size());
  std::ranges::transform(stage.rules, names.begin(), &ClassRules::Rule::name);
  const NameIndex rules(names);
  std::set<std::string> present;
  for (const ClassMapping::Entry& entry : entries) present.insert(entry.name);
  std::vector<bool> is_used(names.size());
  for (ClassMapping::Entry& entry : entries) {
    const int rule = rules.find(entry.name);
    // Where there are both "Car" and "car", a rule means the one that it spells.
    if (rule < 0 || (names[rule] != entry.name && present.contains(names[rule]))) continue;
    is_used[rule] = true;
    if (entry.target == ClassMapping::unknown) apply_class_rule(stage.rules[rule], entry);
  }
  for (size_t rule = 0; rule < names.size(); ++rule) {
    if (is_used[rule]) continue;
    entries.push_back(
        {names[rule], names[rule], ClassMapping::unknown, stage.rules[rule].place, stage.are_shared});
    apply_class_rule(stage.rules[rule], entries.back());
  }
}

}  // namespace

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (const std::string& name : names) add(name);
}

int NameIndex::find(std::string_view name) const {
  if (const auto found = exact_.find(trimmed(name)); found != exact_.end()) return found->second;
  const auto found = in_lower_case_.find(lower_case(trimmed(name)));
  return found != in_lower_case_.end() ? found->second : -1;
}

void NameIndex::add(std::string_view name) {
  exact_.emplace(trimmed(name), size_);
  in_lower_case_.emplace(lower_case(trimmed(name)), size_);
  ++size_;
}

ClassRules ClassRules::read(const YamlFile& file, const YAML::Node& keys) {
  using enum Rule::Action;
  ClassRules read;
  const auto name_in = [&](const YAML::Node& node, const char* key) {
    std::string name(trimmed(file.text(node, fmt::format("a class name in '{}'", key))));
    require(!name.empty() && is_utf8(name), "{}: a class name in '{}' is empty, or is not UTF-8",
            file.where(node), key);
    return name;
  };
  std::set<std::string> named;
  const auto add = [&](Rule::Action action, const char* key, const YAML::Node& node, std::string new_name) {
    const std::string name = name_in(node, key);
    require(named.insert(name).second, "{}: '{}' is given twice among 'rename', 'ignore' and 'drop'",
            file.where(node), name);
    require(named.size() <= most_class_rules, "{}: 'rename', 'ignore' and 'drop' may name up to {} classes",
            file.where(node), most_class_rules);
    read.rules.push_back({action, name, std::move(new_name), fmt::format("{}: {}", file.where(node), key)});
  };
  if (const YAML::Node pairs = keys["rename"]; pairs && !pairs.IsNull()) {
    require(pairs.IsMap(), "{}: 'rename' must map old names to new ones, as in {{worker: person}}",
            file.where(pairs));
    for (const auto& pair : pairs) {
      require(!pair.second.IsNull(), "{}: 'rename' gives '{}' no new name; to take the class out, use 'drop'",
              file.where(pair.first), name_in(pair.first, "rename"));
      add(rename, "rename", pair.first, name_in(pair.second, "rename"));
    }
  }
  for (const YAML::Node& item : class_rule_items(keys["ignore"])) add(ignore, "ignore", item, "");
  const YAML::Node dropped = keys["drop"];
  read.drops_others = dropped && dropped.IsScalar() && dropped.Scalar() == "others";
  if (read.drops_others) return read;
  for (const YAML::Node& item : class_rule_items(dropped)) add(drop, "drop", item, "");
  return read;
}

ClassMapping::ClassMapping(const std::vector<std::string>& names, const std::vector<ClassRules>& stages)
    : listed(names.size()) {
  for (const std::string& name : names)
    entries.push_back({std::string(trimmed(name)), std::string(trimmed(name))});
  for (const ClassRules& stage : stages) apply_class_rules(stage, entries);
  if (std::ranges::none_of(stages, &ClassRules::drops_others)) return;
  others = static_cast<int>(entries.size());
  entries.push_back({"", "", dropped});
}

void ClassMapping::add_names_to(std::vector<std::string>& names) const {
  // Two names of one dataset that differ only in case are two classes.
  const NameIndex earlier(names);
  std::set<std::string> added;
  for (const Entry& entry : std::span(entries).first(listed)) {
    if (entry.target == unknown && earlier.find(entry.name) < 0 && added.insert(entry.name).second)
      names.push_back(entry.name);
  }
}

void ClassMapping::resolve(const std::vector<std::string>& names, bool drops_others) {
  const NameIndex index(names);
  classes = static_cast<int>(names.size());
  for (Entry& entry : entries) {
    if (entry.target != unknown) continue;
    const int id = index.find(entry.name);
    entry.target = id >= 0 ? id : drops_others ? dropped : unknown;
    require(id >= 0 || entry.rule_place.empty(), "{}: '{}' is not among the dataset's 'names'; add it there",
            entry.rule_place, entry.name);
  }
}

LabelScheme ClassMapping::file_scheme(bool has_keypoints) const {
  LabelScheme scheme{.classes = static_cast<int>(listed), .has_keypoints = has_keypoints, .others = others};
  for (int id = 0; id < std::ssize(entries); ++id) {
    if (id != others) scheme.ids.emplace(entries[id].own_name, id);
    scheme.targets.push_back(entries[id].target);
  }
  return scheme;
}

std::vector<bool> ClassMapping::apply(LabelKind wanted, const std::string& file, Split& examples) const {
  using Cause = UnlabelledRegion::Cause;
  std::vector<bool> is_seen(entries.size());
  for (Example& example : examples) {
    const auto target_of = [&](int id) {
      const Entry& entry = entries.at(id);
      require(
          entry.target != unknown,
          "{}: the class '{}', which {} has, is not among the 'names' of the joined dataset; add it there, "
          "or give this source a 'rename', 'ignore' or 'drop' for it",
          file, entry.name, example.image.string());
      is_seen[id] = true;
      return entry.target;
    };
    // So far, the only regions are crowds, each of one class.
    for (UnlabelledRegion& crowd : std::exchange(example.unlabelled, {})) {
      const int target = target_of(crowd.classes->front());
      crowd.classes = target >= 0 ? class_list({target}) : nullptr;
      if (target == ignored) crowd.cause = Cause::ignored;
      if (target != dropped) example.unlabelled.push_back(std::move(crowd));
    }
    std::vector<bool> is_kept;
    for (size_t i = 0; i < example.labels.size(); ++i) {
      const int target = example.labels[i].class_id = target_of(example.labels[i].class_id);
      if (target == ignored) example.unlabelled.push_back(example.region_of(i, Cause::ignored, wanted));
      is_kept.push_back(target >= 0);
    }
    example.keep_labels(is_kept);
  }
  // A classifier has no background, and each of its images has one class, which rules out all the others.
  if (wanted == LabelKind::image_class) {
    std::erase_if(examples, [](const Example& example) { return example.labels.empty(); });
    return is_seen;
  }

  // A rule for a name that these files never use is no sign that they label its target.
  std::vector<bool> is_labelled(classes);
  for (size_t id = 0; id < entries.size(); ++id) {
    if (entries[id].target >= 0 && (id < listed || is_seen[id])) is_labelled[entries[id].target] = true;
  }
  std::vector<int> missing;
  for (int id = 0; id < classes; ++id) {
    if (!is_labelled[id]) missing.push_back(id);
  }
  require(std::ssize(missing) < classes, "{}: none of its classes is left among the dataset's 'names'", file);
  if (missing.empty()) return is_seen;
  const UnlabelledRegion region = UnlabelledRegion::whole_image(class_list(std::move(missing)));
  for (Example& example : examples) example.unlabelled.push_back(region);
  return is_seen;
}

}  // namespace yoke
