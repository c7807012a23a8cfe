#include <cstdio>
#include <cstring>

#include "api/detection.h"
#include "data/read/text_lines.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/inference_flags.h"
#include "tools/yoke/terminal.h"

namespace yoke {
namespace {

struct DetectFlags {
  DetectOptions options;
  ResultFiles::Options files;
  DeviceFlags device;
};

double rounded_to(double value, double steps) {
  return std::round(value * steps) / steps;
}

void add_geometry(const ObjectGeometry& geometry, Json& entry) {
  const auto pixels = [](double value) { return rounded_to(value, 1e3); };
  const BoundingBox& box = geometry.box;
  entry["xyxy"] = {pixels(box.left), pixels(box.top), pixels(box.right), pixels(box.bottom)};
  if (const auto& rotated = geometry.rotated) {
    entry["xywhr"] = {pixels(rotated->x), pixels(rotated->y), pixels(rotated->width), pixels(rotated->height),
                      rounded_to(rotated->angle, 1e6)};
  }
  if (geometry.polygons) {
    Json& polygons = entry["polygons"] = Json::array();
    for (const Polygon& polygon : *geometry.polygons) {
      Json& corners = polygons.emplace_back(Json::array());
      for (const auto& [x, y] : polygon) corners.push_back({pixels(x), pixels(y)});
    }
  }
  for (const Keypoint& point : geometry.keypoints)
    entry["keypoints"].push_back({pixels(point.x), pixels(point.y), rounded_to(point.visibility, 1e6)});
}

Json frame_entry(const FrameResult& result) {
  Json entry{{"path", as_utf8(result.source.name())}};
  if (result.frame > 0) entry["frame"] = result.frame;
  const bool has_boxes = result.format.locates_objects();
  Json& objects = entry[has_boxes ? "boxes" : "classes"] = Json::array();
  for (size_t i = 0; i < result.detections.size(); ++i) {
    const int class_id = result.detections.classes[i];
    objects.push_back({{"class", class_id},
                       {"name", result.names[class_id]},
                       {"confidence", rounded_to(result.detections.scores[i], 1e6)}});
    if (has_boxes) add_geometry(result.format.geometry(result.detections, i), objects.back());
  }
  return entry;
}

/// A failure ends the command, which would otherwise follow a camera for ever after its reader has gone.
void print_json_line(const Json& entry) {
  const std::string line = entry.dump(-1, ' ', false, Json::error_handler_t::replace);
  const bool is_written = std::puts(line.c_str()) >= 0 && std::fflush(stdout) == 0;
  ensure(is_written, "cannot write to standard output: {}", std::strerror(errno));
}

Json run(DetectFlags& flags, const CLI::App& command) {
  require(!flags.files.saves_corners || flags.files.saves_labels,
          "--save-format is for label files; add --save-txt");
  require(!flags.files.saves_frames || !flags.files.skips_pictures,
          "--save-frames: --nosave writes no pictures");
  Session session(flags.device.opener(), terminal_hooks());
  apply_half_flag(command, session.device(), flags.options.predictor);
  const bool prints_json = command.count("--json") > 0;
  const bool streams = command.count("--json-lines") > 0;
  require(!prints_json || !streams,
          "--json and --json-lines both write to standard output; give one of them");
  Json images = Json::array();
  const DetectSummary summary =
      run_detection(flags.options, flags.files, session, [&](const FrameResult& frame) {
        if (prints_json) images.push_back(frame_entry(frame));
        if (streams) print_json_line(frame_entry(frame));
      });
  Json result{{"images", std::move(images)}, {"skipped", Json::array()}, {"cut_off", Json::array()}};
  for (const std::string& path : summary.skipped) result["skipped"].push_back(as_utf8(path));
  for (const auto& [path, frames] : summary.cut_off)
    result["cut_off"].push_back({{"path", as_utf8(path)}, {"frames", frames}});
  if (!summary.folder.empty()) result["save_dir"] = summary.folder.string();
  return result;
}

void add_detect_results(CLI::App& command, ResultFiles::Options& options) {
  add_location_flags(command, options.location);
  command.add_option_function<std::string>(
      "--output",
      [&options](const std::string& folder) {
        options.location = {folder, "", true};
      },
      "Write into this folder itself");
  command.add_flag("--nosave", options.skips_pictures, "Write no annotated images or videos");
  command.add_flag("--save-txt", options.saves_labels, "Write YOLO label files to labels/");
  command.add_flag("--save-conf", options.saves_scores, "End each line of those with its score");
  command
      .add_option_function<int>(
          "--save-format", [&options](int format) { options.saves_corners = format == 1; },
          "0 for each box's centre and size in those, or 1 for its corners")
      ->check(CLI::Range(0, 1));
  command.add_flag("--save-crop", options.saves_crops, "Write each detection's pixels to crops/CLASS/");
  command.add_flag("--save-csv", options.saves_table,
                   "Write each detection's class and score to predictions.csv");
  command.add_flag("--save-frames", options.saves_frames,
                   "Also write each annotated frame of a video as an image");
  command.add_option("--line-thickness", options.style.thickness, "In pixels. Default: by the image's size")
      ->check(CLI::Range(1, 100));
  command.add_flag_callback(
      "--hide-labels", [&options] { options.style.names = false; }, "Draw only the boxes");
  command.add_flag_callback(
      "--hide-conf", [&options] { options.style.scores = false; }, "Draw the names without scores");
  command.add_flag("--hide-boxes", options.hides_boxes, "Draw only masks and keypoints");
}

}  // namespace

void add_detect(CLI::App& command) {
  const auto flags = std::make_shared<DetectFlags>();
  DetectOptions& options = flags->options;
  begin_group(command, "Input");
  add_list(command, "--source", options.sources,
           "Images, videos, folders, globs, a .txt list, an address or a camera")
      ->required();
  add_shape_flag(command, options.image_size,
                 "What images are fitted into. Default: the size of validation in training");
  command.add_flag("--no-rect", options.fills_size,
                   "Pad each image to all of that size, and not only to the stride");
  command.add_option("--vid-stride", options.video_stride, "Use every Nth frame of a video")
      ->check(CLI::Range(1, 1000000));
  command.add_option("--data", options.data, "A data.yaml whose class names replace those of the weights");
  add_predictor_flags(command, options.predictor, flags->device);
  add_workers_flag(command, options.workers);
  begin_group(command, "Predictions");
  add_list(command, "--classes", options.classes, "Keep only the classes with these numbers or names");
  command.add_flag("--agnostic-nms", options.predictor.nms.agnostic,
                   "Boxes of different classes suppress each other");
  command.add_flag("--retina-masks", options.predictor.nms.retina_masks,
                   "Compute masks at the image's own resolution");
  add_detect_results(command, flags->files);
  command.add_flag("--json-lines")
      ->description("Print each image or frame as a line of JSON, as soon as it is done");
  refuse_flag(command, "--view-img", "yoke opens no windows, and saves what it would show");
  refuse_flag(command, "--visualize", "yoke does not draw feature maps");
  refuse_flag(command, "--update", "yoke export writes weights without the optimiser's state");
  command.footer(
      "Example: yoke detect --weights best.safetensors --source photos/ --conf-thres 0.4 --save-txt");
  set_action(command, [flags, &command] { return run(*flags, command); });
}

}  // namespace yoke
