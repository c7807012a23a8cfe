#pragma once

#include <map>
#include <stop_token>

#include "data/dataset.h"
#include "infer/predictor.h"
#include "infer/run_folder.h"
#include "infer/split_reader.h"
#include "tasks/detect/coco_metrics.h"
#include "tasks/eval_result.h"

namespace yoke {

struct ScoringOptions {
  PredictorOptions predictor;
  fs::path data;
  std::string split = "val";
  /// By default, the size that the weights were validated at.
  std::optional<int> image_size;
  /// By default, what is quickest on the device.
  std::optional<int> batch_size;
  /// By default, all cores with a GPU, and otherwise 8.
  int workers = -1;
  /// Whether labels and detections all count as one class.
  bool single_class = false;
  Subset subset = {};
  /// Whether the thresholds default to those of `detect`, so that the times are those of detection.
  bool has_detection_thresholds = false;
  /// YOLOv7's --v5-metric: the curve of precision ends as YOLOv5's does.
  bool has_yolov5_curve = false;
  /// Scores against whole masks, even if the weights were trained with `overlap_mask`.
  bool separates_masks = false;
  bool coco_metrics = false;
  bool saves_json = false, saves_labels = false, saves_scores = false;
  /// Saves the split's own labels with the detections, in place of those that they cover.
  bool saves_hybrid = false;
  bool skips_plots = false;
  /// Without a project, nothing is written.
  RunLocation location{"runs/val"};
  /// Predicts as with `PredictorOptions::augment`, if the weights allow it.
  bool augments_if_possible = false;
  /// Raises the default limit on detections, so that faint ones are left beside those of the fullest image.
  bool keeps_faint_detections = false;
  /// Whether the summary gets its `confusion`.
  bool counts_confusion = false;
  /// On a request, scoring throws `Stopped` before its next batch.
  std::stop_token stop = {};
};

struct ScoringSummary {
  std::vector<std::string> names;
  Metrics metrics;
  /// Empty unless they were asked for.
  std::vector<CocoScores> coco = {};
  int image_size = 0;
  /// In the network, and in all: reading, NMS and scoring too.
  double network_seconds = 0, seconds = 0;
  fs::path folder = {};
  /// The name of the weights' task.
  std::string task = {};
  /// As in `Review`.
  std::map<std::pair<int, int>, int64_t> confusion = {};
};

/// What is known before the first image. Only `examples` and the predictor's task last until the end.
struct ScoringStart {
  const Predictor& predictor;
  const Split& examples;
  const std::vector<std::string>& names;
  const NmsSettings& nms;
};

/// What the caller adds to the folder of results. report/scoring_report.h makes one.
struct ScoringReport {
  /// The files that it may write. Scoring does not start if one of them belongs to somebody else.
  std::vector<std::string> file_names = {};
  /// What a thread holds while it draws, beside the image that it has decoded. Zero if nothing is drawn.
  size_t drawing_bytes = 0;
  /// Called at the end, when the network has been freed.
  std::function<void(OutputFolder&, const Task&, const ScoringSummary&, const Split&, const EvalResult&)>
      write = {};

  // These are for a caller that follows the predictions itself, and are called even without a folder.

  /// What the caller holds for each label of the split.
  size_t bytes_per_label = 0;
  /// It may still refuse the work, before anything is written.
  std::function<void(const ScoringStart&)> start = {};
  /// Gets each readable image's predictions in its own pixels, one image at a time.
  std::function<void(int example, const Instances& predictions)> on_image = {};
  /// Called after `write`.
  std::function<void(OutputFolder*, const Task&, const ScoringSummary&, const Split&)> finish = {};
};

/// Scores weights on one split of a dataset.
ScoringSummary score_weights(const ScoringOptions& options, Device& device, const ScoringReport& report = {});

/// Scores a split that is already read, at the size that the weights were validated at. The split has
/// `classes`, and `ids` has the number there of each of the weights' classes, unless those are the same.
EvalResult evaluate_weights(PredictorOptions weights, const Split& examples, int classes,
                            std::span<const int> ids, Device& device);

}  // namespace yoke
