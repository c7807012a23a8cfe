#pragma once

#include <span>

#include "data/dataset.h"
#include "train/detect/nms.h"
#include "train/score/coco_metrics.h"

namespace yoke {

/// A split's detections in COCO's terms. They are rounded as its results files are, so that scoring the file
/// elsewhere gives the same numbers.
class CocoResults {
 public:
  CocoResults(const Split& examples, int classes);

  void add(int example, std::span<const Detection> detections);
  void save(const fs::path& path) const;
  CocoMetrics score(const ThreadPool& threads) const;

 private:
  int64_t category_of(int class_id) const;

  const Split& examples_;
  int classes_;
  /// In the order of their ids, which are JSON text.
  std::vector<CocoImage> images_;
  std::vector<std::string> ids_;
  /// For each example.
  std::vector<int> places_;
  bool is_coco_itself_;
};

}  // namespace yoke
