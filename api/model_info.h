// All that `yoke info` does once its flags are parsed.
#pragma once

#include "api/json_report.h"
#include "graph/weights/checkpoint.h"

namespace yoke {

struct InfoOptions {
  /// Either of these two gives the model.
  ModelChoice model;
  std::string weights;
  /// Of the input.
  int width = 640, height = 640;
  /// If not empty, an SVG file for the graph before and after the passes.
  std::string picture;
  /// Draws only this layer.
  std::optional<int> layer;
};

/// Logs a table of the model's layers, with their shapes, parameters and FLOPs.
JsonReport describe_model(const InfoOptions& options);

}  // namespace yoke
