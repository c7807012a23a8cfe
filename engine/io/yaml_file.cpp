#include "engine/io/yaml_file.h"

#include <cmath>
#include <set>
#include <sstream>

namespace yoke {
namespace {

constexpr size_t max_yaml_bytes = 4 << 20;

std::string describe(const YAML::Node& node) {
  if (node.IsScalar()) return "'" + node.Scalar() + "'";
  return node.IsSequence() ? "a list" : node.IsMap() ? "a mapping" : "nothing";
}

/// An alias costs a few bytes and stands for a whole value, so a small file can stand for more than fits in
/// memory. Takes the length of `node`, written out, from `room`, and returns whether it fits.
bool fits_expanded(const YAML::Node& node, int depth, int64_t& room) {
  // A value that holds itself has no end.
  constexpr int deepest = 500;
  room -= 2 + (node.IsScalar() ? std::ssize(node.Scalar()) : 0);
  if (room < 0 || depth > deepest) return false;
  for (const auto& entry : node) {
    const bool fits = node.IsMap() ? fits_expanded(entry.first, depth + 1, room) &&
                                         fits_expanded(entry.second, depth + 1, room)
                                   : fits_expanded(entry, depth + 1, room);
    if (!fits) return false;
  }
  return true;
}

/// Gives each mapping the keys of the mappings that its `<<` names, unless it has them already. yaml-cpp
/// leaves that to its callers.
void apply_merge_keys(YAML::Node node, const YamlFile& file) {
  std::vector<YAML::Node> merged;
  std::set<std::string> keys;
  for (const auto& entry : node) {
    apply_merge_keys(node.IsMap() ? entry.second : YAML::Node(entry), file);
    if (!node.IsMap()) continue;
    keys.insert(entry.first.Scalar());
    // In quotes, it is an ordinary key.
    if (entry.first.Scalar() != "<<" || entry.first.Tag() == "!") continue;
    if (!entry.second.IsSequence()) merged.push_back(entry.second);
    for (size_t i = 0; entry.second.IsSequence() && i < entry.second.size(); ++i)
      merged.push_back(entry.second[i]);
  }
  if (merged.empty()) return;
  while (node.remove("<<")) continue;
  for (const YAML::Node& other : merged) {
    require(other.IsMap(), "{}: '<<' must name a mapping, not {}", file.where(other), describe(other));
    for (const auto& entry : other) {
      if (keys.insert(entry.first.Scalar()).second) node.force_insert(entry.first, entry.second);
    }
  }
}

YAML::Node parse(const NamedText& source) {
  try {
    return YAML::Load(source.text);
  } catch (const YAML::Exception& error) {
    // The cause is often a line earlier. Escapes show what an editor hides, such as a non-breaking space.
    std::istringstream lines(source.text);
    std::string before;
    std::string line;
    for (int number = 0; number <= error.mark.line; ++number) {
      before = std::exchange(line, {});
      std::getline(lines, line);
    }
    refuse("{}:{}: this is not valid YAML: {}, near {:?}{}", source.name, error.mark.line + 1, error.msg,
           (before.empty() ? "" : before.substr(0, 80) + "\n") + line.substr(0, 80),
           error.msg.find("escape") != std::string::npos || error.msg.find("hex") != std::string::npos
               ? "; write text with backslashes in single quotes"
               : "");
  }
}

}  // namespace

NamedText NamedText::read(const fs::path& path) {
  std::string text = read_file(path, max_yaml_bytes);
  // YAML ends a line at a lone carriage return, but yaml-cpp lets a comment run on over it. UTF-16 has zeros.
  const bool is_bytewise = text.find('\0') == std::string::npos;
  for (size_t i = 0; is_bytewise && i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  return {path.string(), std::move(text)};
}

YamlFile::YamlFile(const NamedText& source) : name_(source.name), root_(parse(source)) {
  require(root_.IsMap(), "{}: expected lines of 'key: value', not {:?}", name_, source.text.substr(0, 40));
  int64_t room = 2 * max_yaml_bytes;
  require(fits_expanded(root_, 0, room),
          "{}: with its aliases written out, it is larger than the limit of {}", name_,
          format_bytes(2 * max_yaml_bytes));
  if (source.text.find('<') != std::string::npos) apply_merge_keys(root_, *this);
  std::set<std::string> keys;
  for (const auto& entry : root_) {
    require(keys.insert(text(entry.first, "a key")).second, "{}: '{}' is given twice", where(entry.first),
            entry.first.Scalar());
  }
}

YAML::Node YamlFile::at(const std::string& key) const {
  require(has(key), "{}: '{}' is missing", name_, key);
  return root_[key];
}

std::string YamlFile::where(const YAML::Node& node) const {
  // A node that was not parsed from the text has no line.
  return node.Mark().is_null() ? name_ : fmt::format("{}:{}", name_, node.Mark().line + 1);
}

double YamlFile::number(const YAML::Node& node, const std::string& what, double lowest,
                        double highest) const {
  double value = 0;
  if (!YAML::convert<double>::decode(node, value) || !(value >= lowest && value <= highest)) {
    refuse("{}: {} must be a number from {} to {}, not {}", where(node), what, lowest, highest,
           describe(node));
  }
  return value;
}

int YamlFile::integer(const YAML::Node& node, const std::string& what, int lowest, int highest) const {
  const double value = number(node, what, lowest, highest);
  if (value != std::floor(value)) refuse("{}: {} must be a whole number, not {}", where(node), what, value);
  return static_cast<int>(value);
}

std::string YamlFile::text(const YAML::Node& node, const std::string& what) const {
  if (!node.IsScalar()) refuse("{}: {} must be text, not {}", where(node), what, describe(node));
  return node.Scalar();
}

}  // namespace yoke
