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

/// Whose form the outputs have.
enum class OnnxConvention {
  /// Of the model's own family.
  family,
  /// [image, value, prediction], or after NMS a fixed number of rows for each image.
  ultralytics,
  /// [image, prediction, value], or after NMS one list of rows that start with their image's index.
  yolov7,
};

struct OnnxOptions {
  static constexpr int oldest_opset = 12, newest_opset = 20;

  /// Its sides are multiples of the model's step.
  BatchShape shape{1, 640, 640};
  bool dynamic_batch = true, dynamic_size = true;
  /// Whether the user asked for a dynamic shape in so many words; see `leaves_size_open`.
  bool is_declared_dynamic = false;
  OnnxConvention convention = OnnxConvention::family;
  bool half = false;
  int opset = oldest_opset;
  /// For a model that predicts without NMS, this asks for its best detections, and the thresholds are unused.
  std::optional<OnnxNms> nms = {};
  /// What the file's metadata has beside the classes and sizes.
  std::map<std::string, std::string> metadata = {};
};

bool follows_ultralytics(const Model& model, const OnnxOptions& options);
/// Whether Ultralytics is to take the image size from its caller. It does so if a file's batch dimension has
/// a name, and then uses 640 unless it is told otherwise. If not, it pads every image to the metadata's size.
bool leaves_size_open(const OnnxOptions& options);

/// The contents of an ONNX file of the folded model, which is float32. docs/deployment.md has the layout.
std::string export_onnx(const Model& model, const StateDict& weights, const std::vector<std::string>& names,
                        const OnnxOptions& options);

}  // namespace yoke
