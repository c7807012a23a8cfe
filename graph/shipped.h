// The files of models/, which are compiled in so that they are found from any folder.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/io/yaml_file.h"

namespace yoke {

struct ShippedFile {
  /// Without folder or extension, such as "yolov7-tiny".
  std::string_view name;
  std::string_view extension, text;

  bool is_hyperparameters() const { return name.starts_with("hyp."); }
  /// Whether it adapts another built-in model, as yolo11-seg does.
  bool is_variant() const { return text.find("\nbased_on:") != std::string_view::npos; }
};

std::span<const ShippedFile> shipped_files();
/// A variant, such as yolo11-seg, comes as a whole model file.
NamedText shipped_file(std::string_view name);

/// The file at `path` or, if there is none and it is a bare name, the shipped one of that name.
/// Failing both, a name such as yolov8s stands for yolov8 at that scale.
NamedText find_model_file(const std::string& path);
NamedText find_hyperparameter_file(const std::string& path);
/// Where the "s" is in a path such as cfg/yolo11s-mine.yaml.
std::optional<size_t> find_scale_letter(const std::string& path);

}  // namespace yoke
