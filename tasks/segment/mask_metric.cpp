#include "tasks/segment/mask_metric.h"

#include "data/geometry/mask_drawing.h"
#include "engine/error.h"

namespace yoke {

float MaskIou::operator()(const Instances& predictions, size_t predicted, const Instances& ground_truth,
                          size_t labelled) const {
  const Mask& found = predictions.masks[predicted];
  const Mask& truth = ground_truth.masks[labelled];
  require(found.grid == truth.grid, "the models of an ensemble must have prototypes of one stride");
  const int64_t shared = shared_area(found, truth);
  return shared == 0 ? 0
                     : static_cast<float>(shared) / static_cast<float>(found.area() + truth.area() - shared);
}

MaskAveragePrecision::MaskAveragePrecision(int classes) : AveragePrecision(classes, MaskIou(), "mask") {}

void MaskAveragePrecision::follow(const ScoreRules& rules) {
  AveragePrecision::follow(rules);
  stacks_masks_ = rules.stacks_masks;
}

void MaskAveragePrecision::update(const Instances& predictions, const Instances& ground_truth) {
  if (predictions.empty() || !ground_truth.masks.empty())
    return AveragePrecision::update(predictions, ground_truth);
  // A pixel of the usual prototypes is this many of the input's.
  constexpr int ratio = 4;
  Instances drawn = ground_truth;
  for (const Polygon& polygon : drawn.polygons)
    drawn.masks.push_back(draw_mask(polygon, predictions.masks[0].grid, ratio));
  if (stacks_masks_) cut_covered_parts(drawn.masks);
  AveragePrecision::update(predictions, drawn);
}

}  // namespace yoke
