#pragma once

#include "graph/onnx/export.h"
#include "graph/weights/checkpoint.h"

namespace yoke {

struct ExportOptions {
  fs::path weights;
  /// For weights that do not hold their model.
  ModelChoice model;
  /// Its extension picks the format: .onnx, .pt or .safetensors.
  fs::path output;
  /// By default, the size that the weights were validated at.
  std::optional<ImageSize> image_size;
  /// The shape's sides come from `image_size`. Only `half` applies to the other formats.
  OnnxOptions onnx;
  /// These replace the values in `onnx.nms`. By default they are those of the family's own exporter.
  std::optional<float> iou;
  std::optional<int> max_detections;
};

/// Returns advice for the user: which other flags some readers of the file need.
std::vector<std::string> export_weights(const ExportOptions& options);

}  // namespace yoke
