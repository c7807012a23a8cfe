// The twelve numbers of the COCO detection benchmark, as pycocotools computes them.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/threads.h"

namespace yoke {

/// In pixels.
struct CocoBox {
  double left, top, width, height;
};

struct CocoGroundTruth {
  CocoBox box;
  int class_id;
  /// The area of its mask, if it has one. It decides whether the object is small, medium or large.
  double area;
  /// A region of many objects: detections in it count neither as right nor as wrong.
  bool is_crowd = false;
  /// The one detection of a difficult object counts neither as right nor as wrong.
  bool is_difficult = false;
};

struct CocoDetection {
  CocoBox box;
  int class_id;
  double score;
};

struct CocoImage {
  std::vector<CocoGroundTruth> ground_truths;
  std::vector<CocoDetection> detections;
};

constexpr std::array coco_metric_names{"AP",  "AP50", "AP75",  "AP_small", "AP_medium", "AP_large",
                                       "AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large"};
/// A value is -1 where there is no object of that size.
using CocoMetrics = std::array<double, coco_metric_names.size()>;

/// Among equal scores, the earlier image comes first, so give the images in the order of their ids.
CocoMetrics coco_metrics(std::span<const CocoImage> images, int classes, const ThreadPool& threads);

}  // namespace yoke
