// Precision, recall and mAP as YOLOv5's evaluator defines them, for every model family.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tasks/nms.h"

namespace yoke {

struct GroundTruth {
  Corners box;
  int class_id;
  /// It is not missed if it is not found, and its detections are neither right nor false.
  bool is_difficult = false;
};

struct Score {
  /// At the confidence where the mean F1 is best.
  double precision = 0, recall = 0;
  /// At an IoU of 0.5, and averaged over 0.5, 0.55, ... 0.95.
  double ap50 = 0, ap = 0;
  int64_t boxes = 0;

  /// What the best checkpoint is chosen by.
  double fitness() const { return 0.1 * ap50 + 0.9 * ap; }
};

/// One class at an IoU of 0.5. Each curve has a value for 0, 0.01, ... 1.
struct Curves {
  static constexpr int points = 101;
  using Values = std::array<double, points>;

  int class_id = -1;
  Values precision_by_confidence{}, recall_by_confidence{}, f1_by_confidence{}, precision_by_recall{};
};

struct Metrics {
  int64_t images = 0;
  /// The mean over the classes that have boxes.
  Score overall;
  std::vector<Score> classes;
  /// Where the mean F1 is best.
  double confidence = 0;
  /// Of the first classes that have boxes, as many as a chart can show, and the mean of them all.
  std::vector<Curves> curves = {};
  Curves mean_curves = {};
};

/// For each detection, which must be in order of falling score: bit k is set if it is right at IoU 0.5 + 0.05
/// k.
std::vector<uint16_t> match_detections(std::span<const Detection> detections,
                                       std::span<const GroundTruth> ground_truths);

class DetectionMetric {
 public:
  explicit DetectionMetric(int classes) : outcomes_(classes), boxes_(classes) {}
  /// The most that it holds, with its result.
  static size_t memory_needed(int classes, size_t images, int max_detections);

  void add_image(std::span<const Detection> detections, std::span<const GroundTruth> ground_truths);
  /// What `merge` takes, from another process.
  std::string to_bytes() const;
  /// As if that scorer's images were added now.
  void merge(std::string_view bytes);
  Metrics finish();

  struct Outcome {
    float score;
    /// A bit for each threshold of IoU.
    uint16_t correct, ignored;
  };

 private:
  int64_t images_ = 0;
  std::vector<std::vector<Outcome>> outcomes_;
  std::vector<int64_t> boxes_;
};

}  // namespace yoke
