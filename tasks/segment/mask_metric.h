#pragma once

#include "tasks/average_precision.h"

namespace yoke {

/// The IoU of two masks on one grid.
struct MaskIou {
  float operator()(const Instances& predictions, size_t predicted, const Instances& ground_truth,
                   size_t labelled) const;
};

/// The average precision of masks, compared on the grid of the predicted ones. Labels that are polygons are
/// drawn on it as training draws them, so the score is the one that Ultralytics reports.
class MaskAveragePrecision : public AveragePrecision {
 public:
  explicit MaskAveragePrecision(int classes);

  void follow(const ScoreRules& rules) override;
  void update(const Instances& predictions, const Instances& ground_truth) override;

 private:
  bool stacks_masks_ = true;
};

}  // namespace yoke
