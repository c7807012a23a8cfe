#include "tools/yoke/keyword_form.h"

#include <algorithm>
#include <cstdio>

#include "api/keywords/translation.h"
#include "engine/error.h"

namespace yoke {
namespace {

constexpr const char* keyword_form_help = R"(Runs a command that was written for Ultralytics' yolo.
Usage: yoke [TASK] MODE key=value ...

  TASK  detect, segment, classify, pose or obb. The model decides it, so it may be left out
  MODE  train, val, predict or export

The keys, their defaults and the folders of results are Ultralytics'. cfg=FILE reads keys from a file, such as
args.yaml. Each flag of yoke train, val, detect and export works too, as in --json or threads=4.

Example: yoke detect train model=yolo11n.pt data=data.yaml epochs=50 imgsz=640
)";

/// Flags that --help leaves out are only there to be ignored or refused.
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

void run_keyword_form(CLI::App& app, const std::vector<std::string>& words) {
  if (std::ranges::any_of(words, [](const std::string& word) { return word == "--help" || word == "-h"; })) {
    std::fputs(keyword_form_help, stdout);
    return;
  }
  const KeywordCommand command = translate_keywords(
      parse_keywords(words), [&](const std::string& name) { return forms_of_command(app, name); });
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
