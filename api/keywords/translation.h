// Turns Ultralytics' keywords into one of yoke's commands and its flags.
//
//   const Keywords typed = parse_keywords({"train", "model=yolo11n.pt", "cfg=args.yaml", "lr0=0.002"});
//   const KeywordCommand command = translate_keywords(typed, [](auto) { return training_flags(); });
//   TrainConfig config;
//   for (const GivenFlag& flag : command.flags) set(config, flag);
#pragma once

#include <functional>
#include <map>

#include "api/keywords/keyword.h"

namespace yoke {

struct NamedModel;
struct TrainConfig;

/// What a flag takes.
struct FlagForm {
  /// Without the leading dashes, such as "batch-size".
  std::string name;
  int min_words = 1, max_words = 1;
};

/// A command's flags, by each of their names and aliases, with underscores.
using FlagForms = std::map<std::string, FlagForm, std::less<>>;

/// Those of the table of settings, and the hyperparameters.
FlagForms training_flags();

struct GivenFlag {
  /// As in FlagForm.
  std::string name;
  /// Empty for a switch that is on.
  std::vector<std::string> words;
  /// The keyword that it comes from, for messages; empty for a default.
  std::string origin = {};
};

struct KeywordCommand {
  /// Such as "train" or "detect".
  std::string name;
  std::vector<GivenFlag> flags;
};

/// Applies Ultralytics' defaults and result folders, and reads the model to learn its task. `flags_of` gives
/// the flags of a command, or none if there is no such command. One message names every keyword that is
/// refused. `known` is the model that they name, if the caller has read it already.
KeywordCommand translate_keywords(const Keywords& typed,
                                  const std::function<FlagForms(const std::string& command)>& flags_of,
                                  const NamedModel* known = nullptr);

/// For a flag of `training_flags`.
void set(TrainConfig& config, const GivenFlag& flag);

/// If --hyp names a settings file, such as args.yaml, gives the config each of that file's settings that the
/// user has not given.
void apply_settings_file(TrainConfig& config);

}  // namespace yoke
