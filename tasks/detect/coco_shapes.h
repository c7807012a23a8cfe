// What a task adds to the boxes of COCO's results files and metrics: keypoints, say, or masks.
// `Task::coco_shapes` makes one for each pass over a split, and tasks/pose/coco_keypoints.cpp is an example.
#pragma once

#include <string>

#include "data/dataset.h"
#include "data/read/coco_file.h"
#include "tasks/detect/coco_metrics.h"

namespace yoke {

/// Keeps the shapes of a split's labels and detections. Each `add` stores one, and sets the `shape` of its
/// last argument to a number by which to find it again. Shapes are in the frame that the labels were measured
/// in; see `in_label_frame`.
class CocoShapes {
 public:
  virtual ~CocoShapes() = default;

  /// The `group` of the task's `AveragePrecision` for these shapes, such as "pose".
  virtual std::string group() const = 0;
  virtual const CocoProtocol& protocol() const { return coco_detection_protocol(); }
  /// If the task's boxes are not upright, COCO's metrics of boxes mean nothing and are left out.
  virtual bool has_upright_boxes() const { return true; }

  /// A label as a COCO file has it. `size` is what the file says of the image, or else its real size. This
  /// may also correct the rest of `truth`, as the metrics of these shapes are to see it.
  virtual void add_annotation(const CocoFile::Annotation& annotation, ImageSize size,
                              CocoGroundTruth& truth) = 0;
  /// A label of any other format. `labels` are the example's ground truth.
  virtual void add_label(const Instances& labels, size_t index, const Example& example,
                         CocoGroundTruth& truth) = 0;
  /// Rounds the shape as `json_members` writes it, so that the file scores the same elsewhere.
  virtual void add_detection(const Instances& found, size_t index, const Example& example,
                             CocoDetection& detection) = 0;

  /// From 0 to 1. Several threads call it at once.
  virtual double similarity(const CocoDetection& detection, const CocoGroundTruth& truth) const = 0;
  /// The detection's further members in a results file, such as `"keypoints": [1, 2, 0.5]`.
  virtual std::string json_members(const CocoDetection& detection) const = 0;
  /// What it keeps of a detection, for the memory plan.
  virtual size_t detection_bytes() const = 0;
};

/// From the pixels of the image as it is shown to those that its labels were measured in.
LabelFrame::Point in_label_frame(LabelFrame::Point point, const Example& example);

}  // namespace yoke
