#include "api/flags/keyword_flags.h"

#include <algorithm>

#include "engine/error.h"

namespace yoke {
namespace {

[[noreturn]] void refuse_by_keyword(const std::string& message, const KeywordCommand& command) {
  for (const GivenFlag& flag : command.flags) {
    if (flag.origin.empty()) continue;
    const std::string start = "--" + flag.name + ": ";
    if (message.starts_with(start)) refuse("{}: {}", flag.origin, message.substr(start.size()));
    if (message.starts_with("Could not convert: --" + flag.name + " "))
      refuse("{}: expected a number", flag.origin);
  }
  refuse("{}", message);
}

}  // namespace

// Flags that --help leaves out are only there to be ignored or refused.
FlagForms forms_of_command(CLI::App& app, const std::string& name) {
  FlagForms forms;
  for (const CLI::App* command :
       app.get_subcommands([&](const CLI::App* one) { return one->check_name(name); })) {
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_group().empty()) continue;
      for (std::string alias : option->get_lnames()) {
        std::ranges::replace(alias, '-', '_');
        forms[alias] = {option->get_lnames()[0], option->get_expected_min(), option->get_expected_max()};
      }
    }
  }
  return forms;
}

std::vector<std::string> words_of_command(const KeywordCommand& command) {
  std::vector<std::string> words{command.name};
  for (const GivenFlag& flag : command.flags) {
    // With the equals sign, a value may start with a dash.
    const bool is_joined = flag.words.size() == 1 && !flag.words[0].empty();
    words.push_back("--" + flag.name + (is_joined ? "=" + flag.words[0] : ""));
    if (!is_joined) words.insert(words.end(), flag.words.begin(), flag.words.end());
  }
  return words;
}

void parse_keyword_command(CLI::App& app, const KeywordCommand& command) {
  const std::vector<std::string> flags = words_of_command(command);
  try {
    app.parse(std::vector(flags.rbegin(), flags.rend()));
  } catch (const CLI::ParseError& error) {
    refuse_by_keyword(error.what(), command);
  } catch (const InputError& error) {
    refuse_by_keyword(error.what(), command);
  }
}

}  // namespace yoke
