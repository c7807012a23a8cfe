#include "tasks/protocol.h"

#include <algorithm>
#include <map>

#include "graph/families/dialect.h"

namespace yoke {
namespace {

Protocol yolov7_protocol() {
  Protocol protocol;
  protocol.scoring.iou = 0.65F;
  protocol.detection.max_detections = 300;
  protocol.scores = {.matching = Matching::first_claim, .precision_tail = 0.01, .smooths_f1 = false};
  return protocol;
}

Protocol scaled_yolov4_protocol() {
  Protocol protocol = yolov7_protocol();
  protocol.scores.precision_tail = 0.001;
  return protocol;
}

/// That of Ultralytics 8.4.190. Earlier versions matched and integrated as YOLOv5 does.
Protocol ultralytics_protocol() {
  Protocol protocol{.fits_limit_to_labels = true,
                    .clips_before_matching = false,
                    .scores = {.matching = Matching::closest_free, .precision_tail = 0, .map50_weight = 0},
                    .tie_renews_patience = false,
                    .letterbox = Framing::ultralytics_letterbox};
  protocol.scoring.iou = protocol.detection.iou = 0.7F;
  protocol.detection.max_detections = 300;
  return protocol;
}

}  // namespace

const Protocol& protocol_of(const Dialect& family) {
  static const std::map<std::string_view, Protocol> protocols{
      {ultralytics_dialect.name, ultralytics_protocol()},
      {yolov5_dialect.name, {}},
      {yolov7_dialect.name, yolov7_protocol()},
      {scaled_yolov4_dialect.name, scaled_yolov4_protocol()},
      {darknet_dialect.name, scaled_yolov4_protocol()},
      // Darknet's own mAP is Pascal VOC's, at one IoU, so it has no rule for mAP50-95.
      {native_darknet_dialect.name, {}},
  };
  return protocols.at(family.name);
}

NmsSettings NmsRequest::over(NmsSettings defaults) const {
  defaults.confidence = confidence.value_or(defaults.confidence);
  defaults.iou = iou.value_or(defaults.iou);
  defaults.max_detections = max_detections.value_or(defaults.max_detections);
  defaults.limits_whole_image = max_detections.has_value();
  defaults.agnostic = agnostic;
  defaults.classes = classes;
  if (retina_masks) defaults.mask_resolution = MaskResolution::image;
  return defaults;
}

NmsSettings NmsRequest::for_scoring(const Protocol& protocol, int64_t most_objects) const {
  NmsSettings defaults = protocol.scoring;
  if (protocol.fits_limit_to_labels) {
    defaults.max_detections =
        static_cast<int>(std::clamp<int64_t>(most_objects, defaults.max_detections, Candidates::most));
  }
  return over(defaults);
}

NmsSettings Protocol::review(const NmsSettings& used) const {
  NmsSettings settings = detection;
  if (used.confidence > scoring.confidence) settings.confidence = used.confidence;
  settings.agnostic = used.agnostic;
  // These results are kept for a whole split, so their masks stay small.
  settings.mask_resolution = used.mask_resolution;
  settings.drops_empty_masks = used.drops_empty_masks;
  return settings;
}

}  // namespace yoke
