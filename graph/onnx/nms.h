// Non-maximum suppression inside an ONNX file, where each box competes with its best class only. And what
// takes its place for a one-to-one head.
#pragma once

#include "graph/onnx/export.h"
#include "graph/onnx/writer.h"

namespace yoke::onnx {

/// Each tensor is [image, prediction, value].
struct ScoredBoxes {
  /// Centre and size.
  Name boxes;
  /// Of each class.
  Name scores;
  /// What travels with a box, if `extra_width` is not zero.
  Name extras = {};
  int extra_width = 0;
  /// Whether the one extra is the box's angle.
  bool is_rotated = false;
  /// What the others are slices of. In Ultralytics' layout, that is the three side by side.
  Name rows = {};
};

/// [detection, 7], as YOLOv7 has it: the image, corners, class and score.
Name listed_nms(Writer& out, const ScoredBoxes& candidates, const OnnxNms& nms);
/// [image, max_detections, 6 + extras], as Ultralytics has it: corners, score, class and extras, best first
/// and then zeros. A rotated box has its centre and size in place of corners.
Name padded_nms(Writer& out, const ScoredBoxes& candidates, const OnnxNms& nms);
/// The rows of `padded_nms`, without any suppression or threshold: the best pairs of a box and one of its
/// `classes` or, if `nms` is agnostic, the best boxes.
Name best_detections(Writer& out, const ScoredBoxes& candidates, int classes, const OnnxNms& nms);
/// Also declares the plugin's four outputs.
void add_tensorrt_nms(Writer& out, const ScoredBoxes& candidates, const OnnxNms& nms, const Dimension& batch);

}  // namespace yoke::onnx
