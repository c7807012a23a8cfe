// Repeats the entries under `predict` in the fixtures of checkpoints.
#pragma once

#include "infer/predictor.h"
#include "tests/reference/fixtures.h"

namespace yoke {

/// With the head and the thresholds in the entry's `settings`.
inline Predictor predictor_for(const fs::path& weights, const Json& entry, Device& device) {
  const Json& settings = entry["settings"];
  PredictorOptions options{.weights = {weights},
                           .model = {.nms_free = settings.value("head", "") == "one2one"}};
  options.nms.confidence = settings["conf"].get<float>();
  if (!options.model.nms_free) options.nms.iou = settings["iou"].get<float>();
  return {options, device};
}

}  // namespace yoke
