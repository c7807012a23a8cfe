// The flags that val, detect and export share.
#pragma once

#include "infer/predictor.h"
#include "tools/yoke/flags.h"

namespace yoke {

/// The weights, NMS, the device and its memory.
void add_predictor_flags(CLI::App& command, PredictorOptions& options, DeviceFlags& device);
/// After parsing: applies --half, which a CPU ignores as upstream's does.
void apply_half_flag(const CLI::App& command, const Device& device, PredictorOptions& options);

/// --cfg and --dialect.
void add_model_flags(CLI::App& command, ModelChoice& model);
/// --conf-thres, --iou-thres and --max-det.
void add_threshold_flags(CLI::App& command, float& confidence, float& iou, int& max_detections);
/// As `add_size_flag`.
void add_shape_flag(CLI::App& command, std::optional<ImageSize>& size, const std::string& meaning);

}  // namespace yoke
