#pragma once

#include <memory>
#include <string>

#include "engine/io/output_folder.h"

namespace yoke {

/// Within a run's folder.
constexpr auto best_weights = "weights/best.safetensors", last_weights = "weights/last.safetensors";

/// Where a run's results go.
struct RunLocation {
  fs::path project;
  std::string name = "exp";
  bool reuse = false;

  /// Makes project/name or, if that is taken and may not be reused, name2, name3, ...
  fs::path create() const;
  /// The same folder, locked.
  std::unique_ptr<OutputFolder> open() const { return std::make_unique<OutputFolder>(create()); }
};

}  // namespace yoke
