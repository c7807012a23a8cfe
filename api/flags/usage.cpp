#include "api/flags/usage.h"

#include <CLI/Formatter.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "engine/error.h"
#include "engine/spelling.h"

namespace yoke {
namespace {

/// Leaves out the ranges and counts that CLI11 would print. The error message gives them when they matter.
class HelpLayout : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool /*is_positional*/) const override {
    constexpr size_t column = 34;
    std::string names = fmt::format("  --{}", fmt::join(option->get_lnames(), ", --"));
    if (option->get_expected_max() > 0) names += " " + placeholder(*option);
    std::string meaning = option->get_description();
    if (option->get_required()) meaning += ". Required";
    if (!option->get_default_str().empty() && option->get_expected_max() > 0) {
      meaning += ". Default: " + option->get_default_str();
    }
    const std::string gap = names.size() + 2 > column ? "\n" + std::string(column, ' ') : "";
    return fmt::format("{:{}}{}{}\n", names, gap.empty() ? column : 0, gap, meaning);
  }

  std::string make_group(std::string heading, bool is_positional,
                         std::vector<const CLI::Option*> options) const override {
    if (heading != hyperparameter_heading) return Formatter::make_group(heading, is_positional, options);
    constexpr size_t width = 100;
    std::string text = "\n" + heading + ":";
    for (size_t column = width; const CLI::Option* option : options) {
      const std::string name = " --" + option->get_lnames()[0];
      if (column + name.size() > width) {
        text += "\n   ";
        column = 0;
      }
      text += name;
      column += name.size();
    }
    return text + "\n";
  }

 private:
  static std::string placeholder(const CLI::Option& option) {
    const std::string type = option.get_type_name();
    const size_t choices = type.find(":{");
    if (choices != std::string::npos) return type.substr(choices + 1);
    return type.substr(0, type.find(':')) + (option.get_expected_max() > 2 ? " ..." : "");
  }
};

/// The name with the smallest edit distance to `word`, or an empty one if none is near. A name that `word`
/// begins with counts as near, so that --conf-threshold suggests --conf-thres.
std::string nearest_name(const std::string& word, const std::vector<std::string>& names) {
  std::string best;
  size_t least = word.size() / 3 + 1;
  for (const std::string& name : names) {
    const size_t distance = word.starts_with(name) && name.size() > 3 ? 2 : edit_distance(word, name);
    const bool is_nearer = distance < least || (distance == least && best.empty());
    if (!is_nearer) continue;
    best = name;
    least = distance;
  }
  return best;
}

std::string with_hyphens(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

/// The name of `command`'s flag that `typed` is, or is the start of. Otherwise it refuses, with a suggestion.
std::string full_flag(const CLI::App& app, const CLI::App& command, const std::string& typed) {
  const std::string wanted = with_hyphens(typed);
  std::map<const CLI::Option*, std::string> completions;
  std::vector<std::string> shown;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      if (with_hyphens(name) == wanted) return name;
      if (with_hyphens(name).starts_with(wanted) && option->get_group() != hyperparameter_heading)
        completions.emplace(option, name);
      if (!option->get_group().empty()) shown.push_back(name);
    }
  }
  // A flag that is only there to be ignored or refused makes no abbreviation ambiguous.
  const auto is_hidden = [](const auto& entry) { return entry.first->get_group().empty(); };
  if (!std::ranges::all_of(completions, is_hidden)) std::erase_if(completions, is_hidden);
  if (completions.size() == 1) return completions.begin()->second;
  std::set<std::string> candidates;
  for (const auto& entry : completions) candidates.insert(entry.second);
  require(candidates.empty(), "--{} could be --{}; write it in full", typed, fmt::join(candidates, " or --"));
  std::vector<std::string> other_commands;
  for (const CLI::App* other : app.get_subcommands({})) {
    const CLI::Option* option = other->get_option_no_throw("--" + wanted);
    if (option != nullptr && !option->get_group().empty()) other_commands.push_back(other->get_name());
  }
  require(other_commands.empty(), "--{} is a flag of {}, and not of {}", typed,
          fmt::join(other_commands, " and "), command.get_name());
  const std::string near = nearest_name(wanted, shown);
  require(near.empty(), "unknown argument --{}; did you mean --{}?", typed, near);
  refuse("unknown argument --{}; see yoke {} --help", typed, command.get_name());
}

const CLI::App& find_command(const CLI::App& app, const std::string& typed) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->check_name(typed)) return *command;
    names.push_back(command->get_name());
  }
  const std::string near = nearest_name(typed, names);
  refuse("unknown command {}; {}", typed,
         near.empty() ? "yoke --help lists them" : "did you mean " + near + "?");
}

}  // namespace

void set_help_layout(CLI::App& app) {
  app.formatter(std::make_shared<HelpLayout>());
}

void begin_group(CLI::App& command, const std::string& heading) {
  command.option_defaults()->group(heading);
}

void accept_flag(CLI::App& command, const std::string& names, int values) {
  (values == 0 ? command.add_flag(names) : command.add_option(names)->expected(values))->group("");
}

void refuse_flag(CLI::App& command, const std::string& names, const std::string& reason) {
  const auto reject = [message = fmt::format("{}: {}; remove it", names.substr(0, names.find(',')), reason)](
                          const std::string&) { throw InputError(message); };
  command.add_option_function<std::string>(names, reject)->expected(0, 1)->group("");
}

std::vector<std::string> spelled_out(CLI::App& app, std::vector<std::string> words) {
  if (words.empty() || words[0].starts_with('-')) return words;
  const CLI::App& command = find_command(app, words[0]);
  for (std::string& word : words) {
    if (!word.starts_with("--") || word == "--") continue;
    const size_t end = std::min(word.find('='), word.size());
    const std::string value = word.substr(end);
    word = "--" + full_flag(app, command, word.substr(2, end - 2));
    word += value;
  }
  return words;
}

}  // namespace yoke
