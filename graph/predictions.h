// What a head decodes its outputs to: a row of numbers for each box that it predicts.
//
//   centre x, centre y, width, height | confidence | a value for each class | extras
//
// Boxes are in the input's pixels. No class of a row scores above the row's confidence, so that one column is
// enough to discard most rows.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph.h"

namespace yoke {

struct PredictionLayout {
  static constexpr int confidence_column = 4, first_class_column = 5;

  /// How a class's score follows from a row.
  enum class Scoring {
    /// The class's value is its score.
    direct,
    /// The score is the class's value times the confidence. Only the few rows that pass the threshold are
    /// ever multiplied.
    conditional,
    /// The score is the confidence. The class's value was never trained.
    confidence_only,
  };
  /// Further columns that travel with a box, such as keypoints.
  struct Extra {
    std::string name;
    int width;
  };

  int classes = 0;
  Scoring scoring = Scoring::direct;
  std::vector<Extra> extras = {};
  /// Whether --augment leaves large objects to its small views, and small objects to its large one. The rows
  /// must then be ordered by level.
  bool augment_drops_levels = false;
  /// The number of `Predictions::prototypes`, and the input's pixels along a side of one of theirs. Both are
  /// 0 if there are none.
  int prototypes = 0, prototype_stride = 0;
  /// Whether the head gives one row for each object, so that the best rows are the results without NMS.
  bool is_nms_free = false;

  /// What the prototypes of one input of this size take in float32.
  size_t prototype_bytes(int height, int width) const {
    if (prototypes == 0) return 0;
    return sizeof(float) * prototypes * (height / prototype_stride) * (width / prototype_stride);
  }

  int first_extra_column() const { return first_class_column + classes; }
  int width() const {
    int columns = first_extra_column();
    for (const Extra& extra : extras) columns += extra.width;
    return columns;
  }
  float score(float confidence, float class_value) const {
    if (scoring == Scoring::direct) return class_value;
    return scoring == Scoring::conditional ? confidence * class_value : confidence;
  }
};

struct Predictions {
  /// [image, prediction, layout.width()], in float32 or float64.
  Value rows;
  PredictionLayout layout;
  /// [image, y, x, prototype] in the type of `rows`, or null: maps that belong to a whole image, and that all
  /// its rows refer to.
  Value prototypes = {};

  /// From boxes [image, prediction, 4], class scores [image, prediction, class] and any extras
  /// [image, prediction, width].
  static Predictions of(Value boxes, Value scores,
                        const std::vector<std::pair<std::string, Value>>& extras = {});
};

}  // namespace yoke
