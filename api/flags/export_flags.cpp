#include "api/flags/export_flags.h"

#include <fmt/ranges.h>

#include <set>

#include "api/flags/inference_flags.h"
#include "api/flags/usage.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// YOLOv5's --include takes a list, mostly of formats that its own converters write.
std::string only_format(const std::vector<std::string>& formats) {
  std::set<std::string> own;
  std::set<std::string> others;
  for (const std::string& format : formats) {
    const std::string name = lower_case(format);
    (name == "onnx" || name == "pt" || name == "safetensors" ? own : others).insert(name);
  }
  require(
      others.empty(),
      "--include: yoke does not write {}. It writes onnx, which OpenVINO and TensorRT read; pt, which the "
      "family's Python package exports to its other formats; and safetensors",
      fmt::join(others, " or "));
  require(own.size() == 1, "--include: give one format at a time");
  return *own.begin();
}

}  // namespace

void ExportFlags::add_to(CLI::App& command) {
  begin_group(command, "Files");
  command.add_option("--weights", options.weights, "A .safetensors, .pt or .weights file")->required();
  add_model_flags(command, options.model);
  CLI::Option* output = command.add_option(
      "--output", options.output, "FILE.onnx, FILE.pt or FILE.safetensors. Default: beside the weights");
  command
      .add_option_function<std::vector<std::string>>(
          "--include", [this](const std::vector<std::string>& formats) { format = only_format(formats); },
          "The format, without --output. Default: onnx")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse()
      ->type_name("TEXT:{onnx,pt,safetensors}")
      ->excludes(output);
  command.add_flag("--half,--fp16", options.onnx.half, "In float16");
  begin_group(command, "ONNX (any batch and size, unless one is given)");
  add_shape_flag(command, options.image_size,
                 "Fixes the input's shape. Default: the size of validation in training");
  command.add_option("--batch-size,--batch", options.onnx.shape.images, "Fixes the input's shape")
      ->capture_default_str()
      ->check(CLI::Range(1, max_batch_size));
  command.add_flag("--dynamic")->description("Any batch and size, even with those flags");
  command.add_flag("--dynamic-batch")->description("Any batch, and a fixed size");
  command.add_option("--layout", layout, "Whose form the output has. Default: that of the model's family")
      ->check(CLI::IsMember({"ultralytics", "yolov7"}));
  command.add_option("--opset", options.onnx.opset, "From 12 to 20")
      ->capture_default_str()
      ->check(CLI::Range(OnnxOptions::oldest_opset, OnnxOptions::newest_opset));
  begin_group(command, "NMS in the ONNX file");
  command.add_flag("--nms")->description("Output only the detections that NMS keeps");
  command.add_flag("--end2end,--include-nms")
      ->description("TensorRT's plugin instead; with --max-wh, the same as --nms --layout yolov7");
  command.add_flag("--nms-free", options.model.nms_free,
                   "Output the best detections of the one-to-one head of YOLO26 or YOLOv10");
  command.add_option("--max-wh", class_distance, "YOLOv7's way to choose ONNX's NMS; 0 makes it agnostic");
  add_threshold_flags(command, nms.confidence, nms.iou, nms.max_detections);
  command.get_option("--iou-thres")->default_str("0.45, or 0.7 for Ultralytics' models");
  command.get_option("--max-det")->default_str("100, or 300 for Ultralytics' models");
  command.add_flag("--agnostic-nms", nms.agnostic, "Boxes of different classes suppress each other");
  accept_flag(command, "--grid");
  accept_flag(command, "--simplify");
  accept_flag(command, "--inplace");
  accept_flag(command, "--device", 1);
  accept_flag(command, "--threads", 1);
  accept_flag(command, "--data", 1);
  for (const char* name : {"--int8", "--keras", "--optimize", "--workspace", "--verbose", "--topk-per-class",
                           "--per-tensor", "--cache", "--mlmodel"}) {
    refuse_flag(command, name,
                "it is for a format that yoke does not write, which you can convert the ONNX file to");
  }
}

void ExportFlags::complete(const CLI::App& command) {
  const auto given = [&](const char* name) { return command.count(name) > 0; };
  if (options.output.empty()) options.output = fs::path(options.weights).replace_extension(format);
  const bool is_fixed = given("--img-size") || given("--batch-size") || given("--dynamic-batch");
  options.onnx.dynamic_size = given("--dynamic") || !is_fixed;
  options.onnx.dynamic_batch = options.onnx.dynamic_size || given("--dynamic-batch");
  options.onnx.is_declared_dynamic = given("--dynamic");
  // YOLOv7's way to ask for NMS gives YOLOv7's rows, whatever the model.
  if (layout == "yolov7" || (layout.empty() && class_distance))
    options.onnx.convention = OnnxConvention::yolov7;
  if (layout == "ultralytics") options.onnx.convention = OnnxConvention::ultralytics;
  require(layout.empty() || options.output.extension() == ".onnx", "--layout is only for .onnx files");
  const bool is_nms_free = options.model.nms_free;
  for (const char* name : {"--nms", "--end2end", "--conf-thres", "--iou-thres", "--max-wh"})
    require(!is_nms_free || !given(name), "{} cannot go with --nms-free, which has no NMS and no thresholds",
            name);
  if (given("--nms") || given("--end2end") || is_nms_free) {
    nms.for_tensorrt = given("--end2end") && !given("--nms") && !class_distance;
    nms.agnostic = nms.agnostic || class_distance == 0;
    options.onnx.nms = nms;
    if (given("--iou-thres")) options.iou = nms.iou;
    if (given("--max-det")) options.max_detections = nms.max_detections;
  }
  for (const char* name : {"--conf-thres", "--iou-thres", "--max-det", "--agnostic-nms", "--max-wh"}) {
    require(options.onnx.nms || !given(name), "{} is a setting of NMS; add --nms", name);
  }
}

}  // namespace yoke
