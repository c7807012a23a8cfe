// The flags that val, detect and export share.
#pragma once

#include <CLI/App.hpp>

#include "api/detection.h"
#include "api/flags/shared_flags.h"
#include "infer/predictor.h"

namespace yoke {

/// The weights, NMS, the device and its memory.
void add_predictor_flags(CLI::App& command, PredictorOptions& options, DeviceFlags& device);

/// --cfg and --dialect.
void add_model_flags(CLI::App& command, ModelChoice& model);
/// --conf-thres, --iou-thres and --max-det.
template <class Real, class Count>
void add_threshold_flags(CLI::App& command, Real& confidence, Real& iou, Count& max_detections) {
  const std::string by_family = ". Default: the model family's";
  command.add_option("--conf-thres", confidence, "The lowest score kept" + by_family)
      ->check(CLI::Range(0.0, 1.0));
  command.add_option("--iou-thres", iou, "The overlap above which NMS drops a box" + by_family)
      ->check(CLI::Range(0.0, 1.0));
  command.add_option("--max-det,--topk-all", max_detections, "The most detections in an image" + by_family)
      ->check(CLI::Range(1, highest_max_detections));
}
/// As `add_size_flag`.
void add_shape_flag(CLI::App& command, std::optional<ImageSize>& size, const std::string& meaning);

}  // namespace yoke
