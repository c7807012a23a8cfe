#pragma once

#include <span>
#include <vector>

namespace yoke {

struct Corners {
  float left, top, right, bottom;

  static Corners around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  float area() const { return (right - left) * (bottom - top); }
};

float iou(const Corners& a, const Corners& b);

struct Detection {
  Corners box;
  float score;
  int class_id;
};

/// Both thresholds are strict: a score equal to its threshold is dropped, and an IoU equal to its own
/// survives.
struct NmsSettings {
  float confidence = 0.001F, iou = 0.6F;
  int max_detections = 300;
  /// Whether a box may stand for every class that passes, or only for its best.
  bool multi_label = true;
  /// Whether a one-class model's score is its objectness alone.
  bool one_class_scores_objectness = false;
  /// Whether boxes of different classes suppress each other too.
  bool agnostic = false;
  /// If not empty, the only classes kept.
  std::vector<int> classes = {};
};

/// Non-maximum suppression, on rows of centre, size, objectness and class probabilities.
/// The result is in order of falling score.
std::vector<Detection> suppress(std::span<const float> rows, int classes, const NmsSettings& settings);

}  // namespace yoke
