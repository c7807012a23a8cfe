// The flags that come from the table of training settings.
#pragma once

#include <CLI/App.hpp>

#include "train/config/settings.h"

namespace yoke {

/// Adds a flag for each setting that has an effect on this command, and for each hyperparameter. --help shows
/// what `config` now holds as the defaults.
void add_setting_flags(CLI::App& app, TrainConfig& config, Command command);
/// Also accepts the rest of `train`'s settings, without showing them in --help.
void accept_other_settings(CLI::App& app, TrainConfig& config);

/// The flag of one setting, for a command that has no TrainConfig. `use` gets one in which only that is set.
CLI::Option* add_setting_flag(CLI::App& app, std::string_view name,
                              const std::function<void(const TrainConfig&)>& use,
                              const TrainConfig& defaults = {});

}  // namespace yoke
