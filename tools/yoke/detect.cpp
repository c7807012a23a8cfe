#include <cstdio>
#include <cstring>

#include "api/detection.h"
#include "api/flags/detect_flags.h"
#include "data/read/text_lines.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/terminal.h"

namespace yoke {
namespace {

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
    if (!result.detections.ids.empty()) objects.back()["id"] = result.detections.ids[i];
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
  flags.complete();
  Session session(flags.device.opener(), terminal_hooks());
  flags.device.apply_half(session.device(), flags.options.predictor);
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

void add_detection(CLI::App& command, void (DetectFlags::*add_flags)(CLI::App&)) {
  const auto flags = std::make_shared<DetectFlags>();
  std::invoke(add_flags, *flags, command);
  command.add_flag("--json-lines")
      ->description("Print each image or frame as a line of JSON, as soon as it is done");
  set_action(command, [flags, &command] { return run(*flags, command); });
}

}  // namespace

void add_detect(CLI::App& command) {
  add_detection(command, &DetectFlags::add_to);
  command.footer(
      "Example: yoke detect --weights best.safetensors --source photos/ --conf-thres 0.4 --save-txt");
}

void add_track(CLI::App& command) {
  add_detection(command, &DetectFlags::add_with_tracking_to);
  command.footer("Example: yoke track --weights best.safetensors --source street.mp4 --classes person");
}

}  // namespace yoke
