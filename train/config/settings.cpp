#include "train/config/settings.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <sstream>

#include "engine/spelling.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

/// Longer text is cut short in messages.
constexpr size_t longest_quoted_setting = 80;

std::string with_replaced(std::string_view text, char from, char to) {
  std::string replaced(text);
  std::ranges::replace(replaced, from, to);
  return replaced;
}

/// Splits a list, such as "[480, 800]". Any other value is one word, since a path may have blanks and commas.
Words words_of_setting(const SettingValue& value, std::string_view text) {
  if (text.empty() && value.min_words == 0) return {};
  if (value.max_words == 1) return {std::string(text)};
  const bool has_brackets = text.starts_with('[') && text.ends_with(']');
  if (has_brackets) text = text.substr(1, text.size() - 2);
  std::istringstream stream(with_replaced(text, ',', ' '));
  Words words;
  for (std::string word; stream >> word;) words.push_back(word);
  if (has_brackets && value.repeats_lone_item && words.size() == 1) words.push_back(words[0]);
  return words;
}

[[noreturn]] void refuse_unknown_setting(const std::string& name) {
  std::vector<std::string> known = all_hyperparameter_names();
  for (const Setting& setting : settings_table()) {
    known.push_back(setting.name);
    known.insert(known.end(), setting.aliases.begin(), setting.aliases.end());
  }
  const std::string shown = name.substr(0, longest_quoted_setting);
  const auto distance = [&](const std::string& other) { return edit_distance(shown, other); };
  refuse("unknown setting {:?}; the nearest is '{}'", shown, *std::ranges::min_element(known, {}, distance));
}

}  // namespace

std::string flag_of(std::string_view name) {
  return "--" + with_replaced(name, '_', '-');
}

std::string Setting::flag() const {
  return flag_of(name);
}

bool Setting::is_for(Command command) const {
  return command == Command::train || std::ranges::count(also_for, command) > 0;
}

std::string Setting::describe_default(const TrainConfig& defaults) const {
  if (!default_text.empty()) return default_text;
  if (family_default) return "the model family's";
  if (value.is_switch() || !shorthand_for.empty()) return "";
  const nlohmann::json first = value.field.save(defaults);
  if (first.is_number()) return fmt::format("{}", first.get<double>());
  return first.is_string() ? first.get<std::string>() : "";
}

std::vector<StoredField> Setting::stored_fields() const {
  if (on_resume == OnResume::not_stored || !shorthand_for.empty()) return {};
  std::vector<StoredField> fields{value.field};
  fields[0].key = key.empty() ? name : key;
  if (fields[0].label.empty()) fields[0].label = flag();
  fields.insert(fields.end(), more_fields.begin(), more_fields.end());
  return fields;
}

const Setting* find_setting(std::string_view name) {
  const std::string wanted = with_replaced(name, '-', '_');
  for (const Setting& setting : settings_table()) {
    if (setting.name == wanted || std::ranges::count(setting.aliases, wanted) > 0) return &setting;
  }
  return nullptr;
}

void set(TrainConfig& config, std::string_view name, std::string_view text) {
  if (const Setting* setting = find_setting(name))
    return set(config, *setting, words_of_setting(setting->value, text));
  const std::string key = with_replaced(name, '-', '_');
  if (std::ranges::count(all_hyperparameter_names(), key) == 0) refuse_unknown_setting(key);
  // The value is checked when the model is loaded, since its range may be the head's to say.
  config.hyperparameter_overrides[key] = text;
}

void set(TrainConfig& config, const Setting& setting, const Words& words) {
  if (config.given.contains(setting.excludes))
    refuse("{} excludes {}; leave one out", setting.flag(), find_setting(setting.excludes)->flag());
  const SettingValue& value = setting.value;
  const bool has_right_count = std::ssize(words) >= value.min_words && std::ssize(words) <= value.max_words;
  require(has_right_count && value.read(words, config), "{}: expected {}, not '{}'", setting.flag(),
          value.expected, fmt::format("{}", fmt::join(words, " ")).substr(0, longest_quoted_setting));
  config.given.insert(setting.name);
}

const Setting* given_as(const TrainConfig& config, std::string_view name) {
  for (const Setting& setting : settings_table()) {
    if ((setting.name == name || setting.shorthand_for == name) && config.given.contains(setting.name))
      return &setting;
  }
  return nullptr;
}

}  // namespace yoke
