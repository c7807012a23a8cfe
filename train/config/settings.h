// The table of training settings, with one row for each.
//
//   set(config, "batch-size", "32");
//   set(config, "imgsz", "1280x736 640");
//   set(config, "lr0", "0.002");
//   for (const Setting& setting : settings_table()) say("{}: {}", setting.flag(), setting.help);
//
// The table decides the command's flags, what `set` accepts, what a checkpoint and opt.yaml store, what
// --resume restores or refuses, what the ranks compare, and docs/settings.md. To add a setting, add a member
// to TrainConfig and a row to table.cpp.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string_view>

#include "train/config/config.h"

namespace yoke {

/// The commands that take training settings.
enum class Command { train, plan, bench, check, dump };

/// What `--resume` does when the setting is given again.
enum class OnResume {
  /// The setting shaped the checkpoint's model, weights or hyperparameters, which take its place.
  refused,
  /// Only the run's own value is accepted.
  fixed,
  changeable,
  /// The setting belongs to one command and not to the run, so no checkpoint holds it.
  not_stored
};

/// A member of TrainConfig, as a checkpoint and opt.yaml hold it.
struct StoredField {
  std::string key;
  std::function<nlohmann::json(const TrainConfig&)> save;
  std::function<void(const nlohmann::json&, TrainConfig&)> load;
  /// What a message calls the field, if that is not the setting's flag.
  std::string label = {};
};

/// The words that follow a flag.
using Words = std::vector<std::string>;

/// The type of a setting, and the member of TrainConfig that it goes into.
struct SettingValue {
  /// Completes "expected ...", such as "a whole number from 1 to 4096".
  std::string expected;
  /// Stands for the value in --help, such as "INT". It is empty for a switch.
  std::string placeholder;
  /// Returns false if the words are not as expected. A switch gets "true" or "false".
  std::function<bool(const Words&, TrainConfig&)> read;
  StoredField field;
  int min_words = 1, max_words = 1;
  /// Whether a list of one item in brackets is read as that item twice, since the item alone means something
  /// else.
  bool repeats_lone_item = false;

  bool is_switch() const { return placeholder.empty(); }
};

struct Setting {
  /// With underscores, such as "batch_size".
  std::string name;
  std::vector<std::string> aliases = {};
  SettingValue value;
  /// A phrase for a newcomer, without a full stop.
  std::string help;
  /// Describes a default that is not simply the member's first value.
  std::string default_text = {};
  /// The default in each family, if the family decides it.
  std::function<std::string(const Dialect&)> family_default = {};
  /// The commands beside `train` on which the setting has an effect.
  std::vector<Command> also_for = {};
  OnResume on_resume = OnResume::fixed;
  /// Ranks must agree on every fixed setting, and also on those that are marked here.
  bool is_same_on_all_ranks = false;
  /// The stored key, if that is not `name`.
  std::string key = {};
  /// For a setting that fills more than one member.
  std::vector<StoredField> more_fields = {};
  /// The setting whose member this one fills, as `adam` fills that of `optimizer`.
  std::string shorthand_for = {};
  /// A setting that may not be given together with this one.
  std::string excludes = {};
  /// The heading in --help and in the reference.
  std::string group = {};

  /// Such as "--batch-size".
  std::string flag() const;
  bool is_for(Command command) const;
  /// The default for people, or nothing if there is none to show. `defaults` are the command's.
  std::string describe_default(const TrainConfig& defaults = {}) const;
  /// Empty for a shorthand, and for a setting that is not stored.
  std::vector<StoredField> stored_fields() const;
};

/// The flag of a setting or a hyperparameter, such as "--hsv-h".
std::string flag_of(std::string_view name);

const std::vector<Setting>& settings_table();
/// By its name or an alias, in which - and _ are the same. Null if there is no such setting.
const Setting* find_setting(std::string_view name);

/// Sets a setting or a hyperparameter. Blanks or commas separate the items of a list, which may be in
/// brackets. Refuses a wrong value, and an unknown name with the nearest known one.
void set(TrainConfig& config, std::string_view name, std::string_view text);
void set(TrainConfig& config, const Setting& setting, const Words& words);

/// The row through which the user gave this setting: its own or a shorthand's. Null if they did not give it.
const Setting* given_as(const TrainConfig& config, std::string_view name);

}  // namespace yoke
