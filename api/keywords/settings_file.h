// Reads the files in which the Python trainers keep their settings: Ultralytics' args.yaml and default.yaml,
// its tuner's best_hyperparameters.yaml, and the opt.yaml of YOLOv5 and YOLOv7.
#pragma once

#include "api/keywords/keyword.h"
#include "engine/io/yaml_file.h"

namespace yoke {

/// Whether the file has settings, or keys of another task, and so is more than a file of hyperparameters.
bool is_settings_file(const NamedText& source);

/// Ultralytics' `cfg` is a settings file, but the flag --cfg is a model. This says so to those who mix them
/// up.
void require_no_settings_file(const std::string& model);

/// The file's keys, under Ultralytics' names. The record of a run is read as a recipe for a new one, so the
/// keys that say where that run took place are left out.
Keywords read_settings_file(const NamedText& source);

/// The typed keywords, after those of the settings file that `cfg` or `hyp` names. As in the flag --cfg,
/// `cfg` may name a model file instead, and `weights` the weights. They become `model` and `pretrained`.
Keywords with_settings_file(Keywords typed);

}  // namespace yoke
