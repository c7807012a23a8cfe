#pragma once

#include <optional>

#include "graph/model.h"

namespace yoke {

struct OnnxNms {
  float confidence = 0.25F, iou = 0.45F;
  int max_detections = 100;
  /// Whether boxes of different classes suppress each other.
  bool agnostic = false;
  /// TensorRT's EfficientNMS plugin, instead of ONNX's own op.
  bool for_tensorrt = false;
};

struct OnnxOptions {
  static constexpr int oldest_opset = 12, newest_opset = 20;

  /// Its sides are multiples of the model's step.
  BatchShape shape{1, 640, 640};
  bool dynamic_batch = true, dynamic_size = true;
  bool half = false;
  int opset = oldest_opset;
  std::optional<OnnxNms> nms = {};
  /// What the file's metadata has beside the classes and sizes.
  std::map<std::string, std::string> metadata = {};
};

/// The contents of an ONNX file of the folded model, which is float32. docs/deployment.md has the layout.
std::string export_onnx(const Model& model, const StateDict& weights, const std::vector<std::string>& names,
                        const OnnxOptions& options);

}  // namespace yoke
