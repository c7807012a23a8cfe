#include "graph/weights/export.h"

#include <fmt/ranges.h>

#include "engine/io/log.h"
#include "graph/model.h"
#include "graph/weights/checkpoint.h"
#include "graph/weights/output_file.h"
#include "graph/weights/pytorch_export.h"

namespace yoke {
namespace {

OutputKind export_kind(const fs::path& output) {
  if (output.extension() == ".onnx") return OutputKind::onnx;
  if (output.extension() == ".pt") return OutputKind::pytorch;
  require(output.extension() == ".safetensors", "--output: {} must end in .onnx, .pt or .safetensors",
          output.string());
  return OutputKind::state_dict;
}

/// Exactly the entries of upstream's state dict, and so no optimiser state.
LazyTensors upstream_state(const Checkpoint& checkpoint, const Model& model, const ExportOptions& options) {
  LazyTensors tensors = with_counters({}, model, 0);
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = checkpoint.state.find(entry.name);
    if (!entry.is_stored || (entry.role == Role::counter && found == checkpoint.state.end())) continue;
    require(found != checkpoint.state.end() && found->second.shape() == entry.shape,
            "{} has no {} of shape {}", options.weights.string(), entry.name, to_string(entry.shape));
    const DType dtype = entry.role == Role::counter ? DType::i64
                        : options.onnx.half         ? DType::f16
                                                    : DType::f32;
    tensors[entry.name] = {{dtype, entry.shape}, [found, dtype] { return found->second.cast(dtype); }};
  }
  return tensors;
}

OnnxOptions onnx_options_for(const Checkpoint& checkpoint, const Model& model, const ExportOptions& options) {
  OnnxOptions onnx = options.onnx;
  const auto [width, height] =
      options.image_size.value_or(ImageSize{checkpoint.image_size, checkpoint.image_size});
  onnx.shape.height = usable_size(height, model);
  onnx.shape.width = width == height ? onnx.shape.height : usable_size(width, model);
  if (const auto& range = checkpoint.pixel_range)
    onnx.metadata["pixel_range"] = fmt::format("[{}, {}]", (*range)[0], (*range)[1]);
  if (!checkpoint.channel_ranges.empty())
    onnx.metadata["channel_ranges"] = fmt::format("{}", checkpoint.channel_ranges);
  if (checkpoint.tile > 0) onnx.metadata["tile"] = std::to_string(checkpoint.tile);
  if (model.file().is_nms_free && !onnx.nms) onnx.nms.emplace();
  if (onnx.nms) {
    const OnnxNms usual =
        model.head().onnx_layout().is_ultralytics ? OnnxNms{.iou = 0.7F, .max_detections = 300} : OnnxNms{};
    onnx.nms->iou = options.iou.value_or(usual.iou);
    onnx.nms->max_detections = options.max_detections.value_or(usual.max_detections);
  }
  return onnx;
}

/// Other programs divide by 255, which is right only for channels of bytes.
std::vector<std::string> advice_on_scaling(const Checkpoint& checkpoint) {
  if (std::ranges::count(checkpoint.channel_ranges, byte_range) == std::ssize(checkpoint.channel_ranges))
    return {};
  return {
      "Outside yoke, scale each channel yourself, so that its range in the file's `channel_ranges` becomes 0 "
      "to "
      "1, and clip it."};
}

std::vector<std::string> advice_on(const Model& model, const OnnxOptions& onnx) {
  if (onnx.nms && onnx.nms->for_tensorrt)
    return {"Its NMS is TensorRT's plugin; for other runtimes, use --nms."};
  std::vector<std::string> advice;
  if (model.file().has_one_to_one && !onnx.nms)
    advice.emplace_back("Its output needs NMS. For the head that needs none, add --nms-free.");
  const BatchShape& shape = onnx.shape;
  if (!follows_ultralytics(model, onnx)) {
    advice.emplace_back("For Ultralytics' YOLO(file), add --layout ultralytics.");
  } else if (onnx.dynamic_size && !leaves_size_open(onnx)) {
    advice.push_back(fmt::format("Ultralytics' YOLO(file) runs it at {}x{}. For any `imgsz`, add --dynamic.",
                                 shape.width, shape.height));
  }
  std::vector<std::string> changes;
  if (onnx.dynamic_batch)
    changes.push_back(fmt::format("fix the shape with --img-size {}x{}", shape.width, shape.height));
  if (onnx.nms) changes.emplace_back(model.file().is_nms_free ? "leave out --nms-free" : "leave out --nms");
  if (!changes.empty())
    advice.push_back(fmt::format("For the DNN of OpenCV 4, {}.", fmt::join(changes, " and ")));
  return advice;
}

}  // namespace

std::vector<std::string> export_weights(const ExportOptions& options) {
  const fs::path& output = options.output;
  const OutputKind kind = export_kind(output);
  require(kind == OutputKind::onnx || !options.model.nms_free,
          "--nms-free is only for .onnx files; {} keeps both heads", output.string());
  require(kind == OutputKind::onnx || !options.onnx.nms, "only an .onnx file can hold NMS, and {} is not one",
          output.string());
  std::error_code error;
  require(!fs::equivalent(output, options.weights, error),
          "{} would replace the weights; name another file with --output", output.string());
  require_replaceable(output, kind);
  Checkpoint checkpoint = Checkpoint::read(options.weights, options.model);
  require_exact_models({&checkpoint}, options.model);
  require(kind != OutputKind::pytorch || checkpoint.side_branches.empty(),
          "{} has a second head from --add-classes, and the Python packages run only one; export it to .onnx",
          options.weights.string());
  const Model model(checkpoint.model_file(options.model));
  fs::create_directories(fs::absolute(output).parent_path(), error);
  require(!error, "--output: cannot create the folder of {}: {}", output.string(), error.message());

  if (checkpoint.tile > 0 && kind != OutputKind::state_dict) {
    say("These weights were trained on tiles of {} pixels. Other programs must cut large images into such "
        "tiles too, and not shrink them.",
        checkpoint.tile);
  }
  if (kind == OutputKind::onnx) {
    const OnnxOptions onnx = onnx_options_for(checkpoint, model, options);
    write_file(output, export_onnx(model, checkpoint.state, checkpoint.names, onnx));
    std::vector<std::string> advice = advice_on(model, onnx);
    std::ranges::move(advice_on_scaling(checkpoint), std::back_inserter(advice));
    return advice;
  }
  const LazyTensors state = upstream_state(checkpoint, model, options);
  if (kind == OutputKind::pytorch) {
    write_file(output, export_pytorch(checkpoint, model, state));
    return advice_on_scaling(checkpoint);
  }
  checkpoint.run.clear();
  checkpoint.write(output, state, {{"content", "export"}});
  return {};
}

}  // namespace yoke
