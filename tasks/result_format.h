// How a task's objects reach the user. Label files, crops, the JSON of `detect`, the library's types and the
// report's review all go through this part of `Task`, so none of them knows a task. The defaults are those of
// upright boxes.
//
//   struct KeypointTask : DetectionTask {
//     std::vector<double> label_values(const Instances& objects, size_t index, ImageSides image) const
//     override {
//       std::vector<double> values = DetectionTask::label_values(objects, index, image);
//       for (const Keypoint& point : objects.keypoints[index]) append(values, point);
//       return values;
//     }
//   };
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/rotated_box.h"

namespace yoke {

/// Where one object is, in the pixels of its image.
struct ObjectGeometry {
  /// Upright, and around all of a rotated box.
  BoundingBox box;
  std::optional<RotatedBox> rotated = {};
  /// The outline of each piece of a mask.
  std::optional<std::vector<Polygon>> polygons = {};
  std::vector<Keypoint> keypoints = {};
};

struct ImageSides {
  int width, height;
};

/// What the lines of one label file are written with.
struct LabelFileStyle {
  ImageSides image;
  bool with_scores;
  std::span<const std::string> names;
};

class ResultFormat {
 public:
  virtual ~ResultFormat() = default;

  /// False if the results are classes of the whole image. They then have no geometry, and no crops.
  virtual bool locates_objects() const { return true; }
  /// Of a label or a prediction. The default has the box and any keypoints.
  virtual ObjectGeometry geometry(const Instances& objects, size_t index) const;
  /// How much a prediction overlaps a label, from 0 to 1, whatever their classes. The confusion matrix and
  /// --save-hybrid pair objects by it. The default is the IoU of the boxes.
  virtual double overlap(const Instances& predictions, size_t predicted, const Instances& labels,
                         size_t labelled) const;

  /// The numbers that follow an object's class in a label file. The default is the box's centre and size, in
  /// fractions of the image. Without any, the object is left out.
  virtual std::vector<double> label_values(const Instances& objects, size_t index, ImageSides image) const;
  /// The text of a label file. The default has a line for each object: its class, its `label_values`, and
  /// possibly its score.
  virtual std::string label_text(const Instances& objects, const LabelFileStyle& style) const;
  /// An image's results in a few words, for the log. The default is such as "2 person, 1 bus".
  virtual std::string summary(const Instances& objects, std::span<const std::string> names) const;
};

}  // namespace yoke
