// How the command line is explained, and how its words are understood.
#pragma once

#include <CLI/App.hpp>

#include <string>
#include <vector>

namespace yoke {

/// Gives `app`, and the commands added to it later, yoke's layout of --help.
void set_help_layout(CLI::App& app);
/// The flags added from now on go under this heading of --help.
void begin_group(CLI::App& command, const std::string& heading);

/// A flag of upstream's that asks for what yoke does anyway. It is not in --help.
void accept_flag(CLI::App& command, const std::string& names, int values = 0);
/// A flag of upstream's that yoke does not have. It is not in --help.
void refuse_flag(CLI::App& command, const std::string& names, const std::string& reason);

/// A flag with one or more values. A repeated one replaces the earlier whole.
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

/// The words after the program's name, with each flag in full. As in Python, a flag may be cut short while
/// that leaves no doubt, and here _ and - are the same too. Refuses what is unknown, naming the nearest.
std::vector<std::string> spelled_out(CLI::App& app, std::vector<std::string> words);

}  // namespace yoke
