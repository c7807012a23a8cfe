// The flags that every subcommand has.
#pragma once

#include <CLI/App.hpp>

#include <memory>
#include <string>

#include "api/flags/shared_flags.h"
#include "api/json_report.h"

namespace yoke {

using Json = JsonReport;

/// Loads what each --plugin among the words names. It comes first, since a plugin's hyperparameters are
/// flags.
void load_named_plugins(const std::vector<std::string>& words);

/// Adds --plugin and --json, and has the command call `run`, whose result, unless null, that flag prints. One
/// with "passed": false exits with 1, and one with videos in "cut_off" with 2.
void set_action(CLI::App& command, std::function<Json()> run);

}  // namespace yoke
