// The layout of --help, abbreviated flags, and the flags of the Python trainers that yoke accepts or refuses.
#pragma once

#include <CLI/App.hpp>

#include <string>
#include <vector>

namespace yoke {

/// --help lists only the names of the flags under this heading, and an abbreviation never means one of them.
constexpr const char* hyperparameter_heading = "Hyperparameters (yoke settings describes them)";

/// Gives `app`, and the commands added to it later, yoke's layout of --help.
void set_help_layout(CLI::App& app);
/// The flags added from now on go under this heading of --help.
void begin_group(CLI::App& command, const std::string& heading);

/// Accepts and ignores a flag of the Python trainers that asks for what yoke does anyway. It is not in
/// --help.
void accept_flag(CLI::App& command, const std::string& names, int values = 0);
/// Refuses a flag of the Python trainers that yoke does not have, giving the reason. It is not in --help.
void refuse_flag(CLI::App& command, const std::string& names, const std::string& reason);

/// Adds a flag with one or more values. If the flag is repeated, the last list replaces the earlier ones.
template <class T>
CLI::Option* add_list(CLI::App& command, const std::string& names, std::vector<T>& values,
                      const std::string& meaning) {
  using Parsed = std::conditional_t<std::is_arithmetic_v<T>, T, std::string>;
  return command
      .add_option_function<std::vector<Parsed>>(
          names, [&values](const std::vector<Parsed>& given) { values.assign(given.begin(), given.end()); },
          meaning)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse();
}

/// Takes the words after the program's name, and returns them with each flag's full name. As in Python's
/// argparse, a flag may be abbreviated if that is unambiguous. _ and - are the same. An unknown flag is
/// refused.
std::vector<std::string> spelled_out(CLI::App& app, std::vector<std::string> words);

}  // namespace yoke
