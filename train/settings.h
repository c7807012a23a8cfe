// A run's settings as one record. One table, in settings.cpp, decides what a checkpoint and opt.yaml store,
// what
// --resume restores or refuses, and what the ranks compare.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "train/trainer.h"

namespace yoke {

/// Every setting, as `job` has settled it. For a resumed run, `earlier` is its record so far.
nlohmann::json settings_record(const TrainOptions& options, const Job& job,
                               const nlohmann::json* earlier = nullptr);
/// Sets `options` from a record. A flag that was given again either stays, or is refused if it would change
/// the run. Throws nlohmann's exceptions for a record that is damaged.
void restore_settings(nlohmann::json record, TrainOptions& options);

/// What must be the same on all ranks, by the names that users know.
std::map<std::string, std::string> comparable_settings(const TrainOptions& options, const Job& job);
/// The text of opt.yaml.
std::string settings_yaml(nlohmann::json record, const Job& job, const Device& device);
/// Text that is not UTF-8, as a path may be, gets replacement characters.
std::string json_text(const nlohmann::json& value);

}  // namespace yoke
