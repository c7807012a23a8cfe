// The numbers of the COCO benchmarks, as pycocotools computes them.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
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
  /// Its number among the task's `CocoShapes`, if there are those.
  int shape = -1;
};

struct CocoDetection {
  CocoBox box;
  int class_id;
  double score;
  int shape = -1;
  /// Whether it is no mistake if it matches nothing, since the labels say nothing there.
  bool is_excused = false;
};

struct CocoImage {
  std::vector<CocoGroundTruth> ground_truths;
  std::vector<CocoDetection> detections;
};

/// One of the numbers that a benchmark reports: an average precision or an average recall.
struct CocoNumber {
  enum class Size { all, small, medium, large };

  const char* name;
  bool is_recall = false;
  Size size = Size::all;
  /// The one similarity threshold, counted from 0.5 in steps of 0.05. By default, the mean over all ten.
  std::optional<int> threshold = {};
  /// For a recall: how many detections of each class an image may have. By default, the protocol's limit.
  std::optional<int> most_detections = {};
};

struct CocoProtocol {
  /// Of each class in each image.
  int most_detections;
  std::vector<CocoNumber> numbers;
};

/// The twelve numbers of boxes and of masks.
const CocoProtocol& coco_detection_protocol();

struct CocoValue {
  std::string name;
  /// It is -1 where there is no object of that size.
  double value;
};
using CocoMetrics = std::vector<CocoValue>;

/// COCO's metrics of a task's boxes, which have an empty `group`, or of its other shapes.
struct CocoScores {
  std::string group;
  CocoMetrics values;
};

using CocoSimilarity = std::function<double(const CocoDetection&, const CocoGroundTruth&)>;
/// IoU. With a crowd, it is the part of the detection that lies within it.
double coco_box_iou(const CocoDetection& detection, const CocoGroundTruth& truth);

/// Among equal scores, the earlier image comes first, so give the images in the order of their ids.
CocoMetrics coco_metrics(std::span<const CocoImage> images, int classes, const ThreadPool& threads,
                         const CocoProtocol& protocol = coco_detection_protocol(),
                         const CocoSimilarity& similarity = coco_box_iou);

}  // namespace yoke
