#pragma once

#include <optional>

#include "infer/scoring.h"
#include "tasks/detect/coco_results.h"

namespace yoke {

/// The predictions that `yoke val` keeps beside its scores: label files, and COCO's results and metrics.
class ScoredPredictions {
 public:
  ScoredPredictions(const ScoringOptions& options, const NmsSettings& nms, const Task& task,
                    const Split& examples, const DatasetFile& dataset);

  /// What it will hold when it has every image.
  size_t memory_needed() const;
  /// Has the files written into `folder`. Refuses if one would replace a file that is not yoke's.
  void save_into(OutputFolder& folder, std::vector<std::string> names);
  /// `predictions` is null for an image that could not be read.
  void add(int example, const Instances* predictions);
  /// Writes the COCO results, and returns COCO's metrics, as far as either was asked for.
  std::vector<CocoScores> finish(const ThreadPool& workers);

 private:
  const ScoringOptions& options_;
  const NmsSettings& nms_;
  const Task& task_;
  const Split& examples_;
  std::vector<std::string> names_;
  std::optional<CocoResults> coco_;
  OutputFolder* folder_ = nullptr;
  /// The name of each example's label file. It is empty unless those are saved.
  std::vector<std::string> stems_;
};

}  // namespace yoke
