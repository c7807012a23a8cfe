// What a model gets wrong at the confidence that people run it at.
#pragma once

#include <map>

#include "data/dataset.h"
#include "tasks/eval_result.h"
#include "tasks/nms.h"
#include "tasks/result_format.h"

namespace yoke {

/// One image's detections and labels, paired by overlap whatever their classes.
struct Pairing {
  /// For each detection, its label or -1.
  std::vector<int> partners;
  /// For each detection, whether it has no label and is no mistake either; see `yoke::is_excused`.
  std::vector<bool> is_excused;
  /// The labels without a detection, apart from difficult ones.
  std::vector<int> missed;
  int wrong_classes = 0, false_detections = 0;

  Pairing(const ResultFormat& format, const Instances& detections, const Instances& ground_truth);
  int mistakes() const { return static_cast<int>(missed.size()) + wrong_classes + false_detections; }
};

struct Review {
  static constexpr int background = -1;
  static constexpr size_t worst_count = 12;

  /// The threshold that the detections passed.
  float confidence;
  /// Counts by the predicted and the true class.
  std::map<std::pair<int, int>, int64_t> confusion;
  /// The examples with the most mistakes, worst first. Each has at least one.
  std::vector<int> worst;
  /// False for a classifier. Its matrix has no background, and its worst examples are its surest mistakes.
  bool has_boxes;

  Review(const ResultFormat& format, const Split& examples, const EvalResult& eval_result);
};

}  // namespace yoke
