#include "api/flags/inference_flags.h"

#include "api/flags/usage.h"

namespace yoke {

void add_shape_flag(CLI::App& command, std::optional<ImageSize>& size, const std::string& meaning) {
  add_size_flag(command, meaning, [&size](int width, int height) { size = ImageSize{width, height}; });
}

void add_model_flags(CLI::App& command, ModelChoice& model) {
  command.add_option("--cfg", model.file, "The model of weights that do not hold it, such as Darknet's");
  add_dialect_flag(command, model.dialect);
}

void add_predictor_flags(CLI::App& command, PredictorOptions& options, DeviceFlags& device) {
  add_list(command, "--weights", options.weights,
           "A .safetensors, .pt or .weights file; several make an ensemble")
      ->required();
  add_model_flags(command, options.model);
  begin_group(command, "Predictions");
  add_threshold_flags(command, options.nms.confidence, options.nms.iou, options.nms.max_detections);
  command.add_flag("--nms-free", options.model.nms_free,
                   "Predict with the one-to-one head of YOLO26 or YOLOv10, which needs no NMS");
  command.add_flag("--augment", options.augment, "Also predict at two smaller scales, one of them mirrored");
  command
      .add_option("--tile", options.tile,
                  "Predict on overlapping tiles of this many pixels, at the image's own resolution. 0 for "
                  "whole images. Default: as the weights were trained")
      ->type_name("SIZE")
      ->check(CLI::Range(0, largest_tile));
  device.add_to(command);
  add_memory_flags(command, options.precision, options.memory_limit);
  command.add_flag("--half", device.asks_for_half,
                   "The same as --precision fp16 on a GPU; no effect on a CPU");
  accept_flag(command, "--no-trace");
  refuse_flag(command, "--dnn", "yoke runs .safetensors and .pt weights itself, and does not run ONNX files");
}

}  // namespace yoke
