// The Python packages whose checkpoints yoke writes: which classes each has, and where.
#pragma once

#include <string>
#include <vector>

#include "graph/families/dialect.h"

namespace yoke {

struct PythonPackage {
  /// A Python module, and the names that it defines with spaces between them.
  struct Source {
    std::string_view module, names;
  };

  const Dialect* dialect;
  std::string_view name;
  std::vector<Source> sources;
  /// The class of a whole model, unless its head declares another.
  std::string_view model_class;
  /// The key of a model file for the input's channels.
  std::string_view channels_key;
  /// Keys that change the model in yoke, and that this package passes over.
  std::vector<std::string> unread_keys;
  /// Whether it leaves a layer unscaled whose width equals the head's outputs.
  bool has_unscaled_width = false;
  /// Whether its model files give nn.Conv2d the arguments that yoke's do.
  bool scales_plain_convolutions = false;
  /// Whether a model's `names` is a dict by class number, and not a list.
  bool numbers_names = false;

  /// Such as "models.common.Conv" for "Conv". Empty if neither the package nor torch.nn has that name.
  std::string path_of(std::string_view class_name) const;
};

/// Null if yoke writes no checkpoint for that family.
const PythonPackage* python_package(const Dialect& dialect);

}  // namespace yoke
