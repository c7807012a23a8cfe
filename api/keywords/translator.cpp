#include "api/keywords/translator.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "data/read/text_lines.h"
#include "engine/io/log.h"
#include "engine/spelling.h"
#include "train/config/settings.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

/// A file that is not of settings at all would give a message without end.
constexpr size_t most_named_problems = 40;

bool truth_of(const Keyword& keyword) {
  const std::optional<double> number = keyword.value.number();
  require(number == 0 || number == 1, "expected True or False");
  return number == 1;
}

/// Python takes 16.0 and 1e2 for whole numbers.
std::string plain_number(const std::string& word) {
  const std::optional<double> number = KeywordValue{word}.number();
  const bool is_whole = number && *number == std::floor(*number) && std::abs(*number) < 1e9;
  return is_whole ? fmt::format("{:.0f}", *number) : word;
}

/// A message without the flag or the place that it starts with, since the keyword is named instead.
std::string reason_in(std::string_view message) {
  if (message.starts_with("--") || message.starts_with("the settings: ")) {
    const size_t colon = message.find(": ");
    if (colon < message.find(' ', 4)) message.remove_prefix(colon + 2);
  }
  return std::string(message);
}

void require_lacking_key_at_default(const Keyword& keyword, const KnownKey& key) {
  if (key.is_default(keyword.value) || keyword.value.is_none()) return;
  refuse("{}, so it takes only {}",
         key.why_lacking.empty() ? "yoke does not have this setting" : key.why_lacking,
         key.defaults.substr(0, key.defaults.find('|')));
}

}  // namespace

Translator::Translator(KeyModes mode, FlagForms forms, const Keywords& keywords, const ModelFile* model)
    : mode_(mode),
      forms_(std::move(forms)),
      keywords_(keywords),
      model_(model),
      hyperparameters_(all_hyperparameter_names()) {}

void Translator::add(std::string_view flag, std::vector<std::string> words) {
  require(has_flag(flag), "yoke does not have this setting");
  GivenFlag given{forms_.find(flag)->second.name, std::move(words),
                  current_ != nullptr ? current_->describe() : ""};
  // The command would check the value too, but would stop at the first that is wrong.
  if (mode_ == in_train && find_setting(flag) != nullptr) {
    TrainConfig trial;
    set(trial, given);
  }
  std::erase_if(flags_, [&](const GivenFlag& earlier) { return earlier.name == given.name; });
  flags_.push_back(std::move(given));
}

void Translator::pass(const Keyword& keyword, std::string_view flag) {
  const KeywordValue& value = keyword.value;
  if (value.is_none()) return;
  const KnownKey* key = find_known_key(keyword.name);
  if (!has_flag(flag) && key != nullptr) return require_lacking_key_at_default(keyword, *key);
  require(has_flag(flag), "yoke does not have this setting");
  const FlagForm& form = forms_.find(flag)->second;
  if (form.max_words == 0) return add_if(keyword, true, flag);
  if (form.min_words == 0 && value.truth()) return add_if(keyword, true, flag);
  require(!keyword.is_bare, "it needs a value, as in {}=...", keyword.name);
  std::vector<std::string> words = form.max_words > 1 ? value.items() : std::vector{value.text};
  require(std::ssize(words) <= form.max_words, "expected at most {} values", form.max_words);
  // Only Ultralytics' own keys are known to be numbers, and not names.
  if (key != nullptr &&
      (parse_number(key->defaults.substr(0, key->defaults.find('|'))) || key->name == "line_width")) {
    require(!value.truth(), "expected a number");
    std::ranges::transform(words, words.begin(), plain_number);
  }
  add(flag, std::move(words));
}

void Translator::add_if(const Keyword& keyword, bool truth, std::string_view flag) {
  if (!keyword.value.is_none() && truth_of(keyword) == truth) add(flag);
}

void Translator::pass_over(const Keyword& keyword) {
  const KnownKey* key = find_known_key(keyword.name);
  if (keyword.is_typed() && (key == nullptr || !key->is_default(keyword.value)))
    passed_over_.push_back(keyword.name);
}

void Translator::pass_hyperparameter(const Keyword& keyword, const KnownKey* key) {
  const KeywordValue& value = keyword.value;
  require(!keyword.is_bare || (key != nullptr && KeywordValue::parse(key->defaults).truth()),
          "it needs a value, as in {}=...", keyword.name);
  if (model_ == nullptr) return add(keyword.name, {value.truth() ? plain_number(value.text) : value.text});
  const std::vector<HyperparameterRow> rows = hyperparameter_rows(*model_->head);
  const auto row = std::ranges::find_if(rows, [&](const HyperparameterRow& one) {
    return one.name == keyword.name || one.alias == keyword.name;
  });
  if (row == rows.end()) return pass_over(keyword);
  if (value.is_none() && row->choices.empty()) return;
  std::string text = value.is_none() ? "none" : value.text;
  if (value.truth() && row->choices.empty()) text = plain_number(text);
  if (value.list) text = KeywordValue::of_list(*value.list).text;
  Hyperparameters(*model_).set(keyword.name, text);
  add(keyword.name, {text});
}

void Translator::refuse_unknown(const Keyword& keyword) const {
  std::vector<std::string> names;
  for (const KnownKey& key : known_keys()) names.emplace_back(key.name);
  for (const auto& [name, form] : forms_) names.push_back(name);
  const std::string shown = keyword.name.substr(0, 80);
  const auto distance = [&](const std::string& name) { return edit_distance(shown, name); };
  const std::string& nearest = *std::ranges::min_element(names, {}, distance);
  if (distance(nearest) <= shown.size() / 3 + 1 && distance(nearest) < shown.size())
    refuse("there is no such key (did you mean {}?)", nearest);
  refuse("{}", keyword.is_bare ? "expected key=value" : "there is no such key");
}

void Translator::pass_by_name(const Keyword& keyword) {
  const KnownKey* key = find_known_key(keyword.name);
  const bool is_setting = find_setting(keyword.name) != nullptr;
  const bool is_hyperparameter = std::ranges::count(hyperparameters_, keyword.name) > 0;
  if (mode_ == in_train && is_hyperparameter && !is_setting) return pass_hyperparameter(keyword, key);
  // So a file from elsewhere cannot make yoke load a plugin or join a job.
  require(keyword.is_typed() || key != nullptr || is_setting || !has_flag(keyword.name),
          "a file cannot give this flag; type it in the command");
  if (has_flag("no_" + keyword.name)) return add_if(keyword, false, "no_" + keyword.name);
  if (has_flag(keyword.name)) return pass(keyword, keyword.name);
  if (key != nullptr) return require_lacking_key_at_default(keyword, *key);
  if (is_setting || is_hyperparameter) return pass_over(keyword);
  refuse_unknown(keyword);
}

void Translator::translate(const Keyword& keyword) {
  const KnownKey* key = find_known_key(keyword.name);
  if (key == nullptr) return pass_by_name(keyword);
  const bool is_for_model =
      model_ == nullptr ? key->tasks.empty() || keyword.is_typed() : key->is_for_task(model_->head->task());
  if ((key->modes & mode_) == 0 || !is_for_model) return pass_over(keyword);
  if (key->convert != nullptr) return key->convert(keyword, *this);
  pass_by_name(keyword);
}

std::vector<GivenFlag> Translator::finish() {
  std::vector<std::string> problems;
  for (const Keyword& keyword : keywords_.all) {
    current_ = &keyword;
    try {
      translate(keyword);
    } catch (const InputError& error) {
      problems.push_back(keyword.describe() + ": " + reason_in(error.what()));
    }
    if (problems.size() == most_named_problems) break;
  }
  current_ = nullptr;
  require(problems.size() < 2, "{} settings are refused. {}", problems.size(), fmt::join(problems, ". "));
  if (!problems.empty()) refuse("{}", problems[0]);
  if (!passed_over_.empty())
    say("These keys have no effect on this model in this mode: {}.", fmt::join(passed_over_, ", "));
  return std::move(flags_);
}

}  // namespace yoke
