#pragma once

#include "ops/task_align/op.h"

namespace yoke {

/// (TaskAlign's inputs..., keypoints, keypoint heads...) -> TaskAlign's outputs
///
/// YOLO26's assignment for keypoints. A point's overlap with a target is their object keypoint similarity
/// (OKS), or the IoU of their boxes if the target has no visible keypoint. `keypoints` is KeypointLoss's.
///
/// OKS does not favour the level that suits an object's size. So a level is open to a target only if the
/// square root of its area is from `fewest_strides` to `most_strides`. The first level also takes smaller
/// targets, and the last one larger ones. A target that holds no point of its open levels may use all levels.
struct KeypointAlign {
  static constexpr auto name = "keypoint_align";
  static constexpr OpTraits traits{.stops_gradient = true};
  static constexpr double fewest_strides = 2, most_strides = 12;
  TaskAlign align;
  int values_per_keypoint = 3;
  /// The area that OKS takes for an object, over that of its box.
  double area_ratio = 1;

  size_t keypoints_input() const { return TaskAlign::first_head + align.grid.level_count; }
  Types infer(const Types& inputs) const;
};

}  // namespace yoke
