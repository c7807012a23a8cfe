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
  /// Of its mask, where it has one. It decides whether the object is small, medium or large.
  double area;
  /// A region of many objects: detections in it count neither as right nor as wrong.
  bool is_crowd = false;
  /// Nor does the one detection of this object.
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
/// -1 where there is no object of that size.
using CocoMetrics = std::array<double, coco_metric_names.size()>;

/// Of equal scores the earlier image's comes first, so give the images in the order of their ids.
CocoMetrics coco_metrics(std::span<const CocoImage> images, int classes, const ThreadPool& threads);

}  // namespace yoke
