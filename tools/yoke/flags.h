// The flags that several subcommands share.
#pragma once

#include <CLI/App.hpp>

#include <memory>
#include <string>

#include "api/device_choice.h"
#include "api/json_report.h"
#include "infer/run_folder.h"
#include "train/config/config.h"

namespace yoke {

using Json = JsonReport;

struct DeviceFlags : DeviceChoice {
  void add_to(CLI::App& command);
};

// For the commands that take no TrainConfig. setting_flags.h has the flags of those that do.

void add_dialect_flag(CLI::App& command, const Dialect*& dialect);
/// --precision and --memory-limit.
void add_memory_flags(CLI::App& command, std::optional<DType>& precision,
                      std::optional<size_t>& memory_limit);
/// --img-size with a side, with WIDTHxHEIGHT, or with a height and a width.
void add_size_flag(CLI::App& command, const std::string& meaning,
                   const std::function<void(int width, int height)>& use);
void add_workers_flag(CLI::App& command, int& workers);
/// --project, --name and --exist-ok.
void add_location_flags(CLI::App& command, RunLocation& location);

/// Loads what each --plugin among the words names. It comes first, since a plugin's hyperparameters are
/// flags.
void load_named_plugins(const std::vector<std::string>& words);
/// Lets the command's flags name their files as a command for a Python trainer would; see upstream_paths.h.
void follow_upstream_paths(CLI::App& command);

/// Adds --plugin and --json, and has the command call `run`, whose result, unless null, that flag prints. One
/// with "passed": false exits with 1, and one with videos in "cut_off" with 2.
void set_action(CLI::App& command, std::function<Json()> run);

}  // namespace yoke
