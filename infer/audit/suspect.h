#pragma once

#include <array>
#include <optional>

#include "data/rotated_box.h"

namespace yoke {

/// What may be wrong with the labels at one place in an image.
enum class LabelError {
  /// An object has no label.
  missing,
  /// A label has no object.
  spurious,
  wrong_class,
  /// A label's box does not fit its object.
  loose
};

inline constexpr std::array label_errors{LabelError::missing, LabelError::spurious, LabelError::wrong_class,
                                         LabelError::loose};

inline const char* name_of(LabelError error) {
  return std::array{"missing", "spurious", "wrong_class", "loose"}[static_cast<int>(error)];
}

/// A label or a prediction, in its image's pixels. Those of a classifier cover the whole image.
struct AuditedObject {
  int class_id = 0;
  /// Upright, and around all of a rotated box.
  BoundingBox box = {};
  std::optional<RotatedBox> rotated = {};
  /// Zero for a label.
  float confidence = 0;

  double area() const { return rotated ? rotated->width * rotated->height : box.area(); }
};

/// A likely error in the labels.
struct Suspect {
  int example = 0;
  LabelError kind = LabelError::missing;
  /// From 0 to 1, and comparable between kinds, classes and images.
  double score = 0;
  /// A missing object has no label, and a spurious label has no prediction.
  std::optional<AuditedObject> label = {}, prediction = {};
  /// Whether it is spurious only in that another label has the same object.
  bool is_repeat = false;

  /// The label, or else the object that lacks one.
  const AuditedObject& subject() const { return label ? *label : *prediction; }
};

}  // namespace yoke
