// How each model family's own tools threshold and score predictions. yoke follows them, so that its scores
// can be compared with theirs.
//
//   const Protocol& protocol = protocol_of(ultralytics_dialect);
//   const NmsSettings nms = NmsRequest{.confidence = 0.4F}.over(protocol.detection);
//   const MetricList metrics = following(protocol.scores, task.metrics(classes));
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/framing.h"
#include "tasks/metric.h"
#include "tasks/nms.h"

namespace yoke {

struct Dialect;

struct Protocol {
  /// The defaults of validation, and of `detect`.
  NmsSettings scoring = {}, detection = detect_defaults;
  /// Whether validation's limit on detections rises to the most objects that an image has.
  bool fits_limit_to_labels = false;
  /// Whether predictions are cut to the image before they are compared with the labels.
  bool clips_before_matching = true;
  ScoreRules scores = {};
  /// Whether an epoch that only equals the best fitness restarts the count of --patience.
  bool tie_renews_patience = true;
  Framing letterbox = Framing::letterbox;

  /// For validation and prediction, by a task that asks for `wanted`.
  Framing framing(Framing wanted) const { return wanted == Framing::letterbox ? letterbox : wanted; }

  /// The settings with which a report shows what a model finds, when it is scored with `used`. They are
  /// `detect`'s, since those of scoring keep faint boxes and let a box stand for several classes. But a
  /// confidence that the user has raised stays.
  NmsSettings review(const NmsSettings& used) const;
};

const Protocol& protocol_of(const Dialect& family);

/// What a user asks of NMS. A threshold that is empty takes the value of the model's family.
struct NmsRequest {
  std::optional<float> confidence = {}, iou = {};
  std::optional<int> max_detections = {};
  /// These two are as in `NmsSettings`.
  bool agnostic = false;
  std::vector<int> classes = {};
  /// Whether masks have the image's own resolution.
  bool retina_masks = false;

  NmsSettings over(NmsSettings defaults) const;
  /// For scoring a split whose fullest image has `most_objects`.
  NmsSettings for_scoring(const Protocol& protocol, int64_t most_objects) const;
};

}  // namespace yoke
