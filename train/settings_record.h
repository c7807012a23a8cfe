// A run's settings as one JSON object. A checkpoint stores this record, opt.yaml shows it, --resume restores
// it, and the ranks compare it. The table of settings decides how each row takes part.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "train/setup.h"

namespace yoke {

/// For a resumed run, `earlier` is its record so far.
nlohmann::json settings_record(const Setup& setup, const nlohmann::json* earlier = nullptr);
/// Fills `config` from a record. A setting that was given again either stays, or is refused if it would
/// change the run. Throws nlohmann's exceptions for a record that is damaged.
void restore_settings(nlohmann::json record, TrainConfig& config);

/// What must be the same on all ranks, by the names that users know. `weights_digest` is that of the starting
/// weights.
std::map<std::string, std::string> comparable_settings(const Setup& setup, uint64_t weights_digest);
/// The text of opt.yaml.
std::string settings_yaml(nlohmann::json record, const Setup& setup, const std::string& device_name);
/// Text that is not UTF-8, as a path may be, gets replacement characters.
std::string json_text(const nlohmann::json& value);

}  // namespace yoke
