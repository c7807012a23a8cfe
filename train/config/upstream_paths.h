// Finds the files that a command which was written for a Python trainer means. Each function returns its
// argument if that file exists, and says so if it returns another.
#pragma once

#include <string>

#include "engine/io/yaml_file.h"

namespace yoke {

/// YOLOv5 looks for a bare name such as coco128.yaml in the folders data/ and models/ of its checkout,
/// and Ultralytics looks for a dataset in datasets/.
std::string data_file_meant_by(const std::string& name);
std::string model_file_meant_by(const std::string& name);
/// A run of yoke's leaves best.safetensors where a Python trainer's leaves best.pt.
std::string weights_meant_by(const std::string& path);

/// Whether the name is that of a model file or a built-in model, and not of weights.
bool names_model_file(const fs::path& name);
/// Whether it is that of a .pt or .safetensors file, which holds its model.
bool holds_weights(const std::string& name);
/// The text of a model file, of a built-in model, or of the model that a file of weights holds.
NamedText model_definition(const std::string& name);

}  // namespace yoke
