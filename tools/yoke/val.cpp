#include "engine/io/console.h"
#include "infer/scoring.h"
#include "report/scoring_report.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/inference_flags.h"

namespace yoke {
namespace {

struct ValFlags {
  ScoringOptions options;
  DeviceFlags device;
  std::string task = "val";
};

Json score_entry(const Score& score) {
  return {{"boxes", score.boxes},
          {"precision", score.precision},
          {"recall", score.recall},
          {"map50", score.ap50},
          {"map", score.ap}};
}

Json class_row(const std::string& name, const Score& score) {
  say("{:>8} {:>9.3f} {:>7.3f} {:>7.3f} {:>9.3f}  {}", score.boxes, score.precision, score.recall, score.ap50,
      score.ap, name);
  return score_entry(score);
}

Json class_table(const ScoringSummary& scoring) {
  const Metrics& metrics = scoring.metrics;
  Json result{{"images", metrics.images}};
  if (metrics.overall.boxes == 0) {
    say("The {} images have no labels, so there are no scores.", metrics.images);
    result.update(score_entry(metrics.overall));
  } else {
    say("{:>8} {:>9} {:>7} {:>7} {:>9}  {}", "boxes", "precision", "recall", "mAP50", "mAP50-95", "class");
    result.update(class_row(fmt::format("all, in {} images", metrics.images), metrics.overall));
  }
  result["per_class"] = Json::array();
  for (size_t id = 0; id < scoring.names.size(); ++id) {
    if (metrics.classes[id].boxes == 0) continue;
    Json entry{{"class", id}, {"name", scoring.names[id]}};
    entry.update(class_row(scoring.names[id], metrics.classes[id]));
    result["per_class"].push_back(entry);
  }
  return result;
}

double milliseconds_each(double seconds, const ScoringSummary& scoring) {
  return 1000 * seconds / static_cast<double>(scoring.metrics.images);
}

Json score_once(const ScoringOptions& options, Device& device) {
  const ScoringSummary scoring = score_weights(options, device, scoring_report(options));
  Json result = class_table(scoring);
  for (const MetricValue& metric : scoring.metrics.values) {
    // The table has shown the average precision's values.
    if (!result.contains(metric.name)) say("{} {:.3f}", metric.label, metric.value);
    result[metric.name] = metric.value;
  }
  if (scoring.coco) {
    say("COCO's metrics:");
    for (size_t i = 0; i < coco_metric_names.size(); ++i) {
      const double value = scoring.coco->at(i);
      say("{:>12} {}", coco_metric_names.at(i), value < 0 ? "no objects" : fmt::format("{:.3f}", value));
    }
    result["coco"] = *scoring.coco;
  }
  result["milliseconds_per_image"] = milliseconds_each(scoring.seconds, scoring);
  say("{:.1f} ms an image, {:.1f} of them in the network.", milliseconds_each(scoring.seconds, scoring),
      milliseconds_each(scoring.network_seconds, scoring));
  if (scoring.folder.empty()) return result;
  say("Results: {}", scoring.folder.string());
  result["save_dir"] = scoring.folder.string();
  return result;
}

/// Each of the weights by itself: for "speed" at `detect`'s thresholds, and for "study" at many sizes.
Json compare_weights(const ValFlags& flags, Device& device) {
  ScoringOptions options = flags.options;
  options.location.project.clear();
  std::vector<std::optional<int>> sizes{options.image_size};
  if (flags.task == "speed") {
    options.predictor.nms.confidence = detect_defaults.confidence;
    options.predictor.nms.iou = detect_defaults.iou;
  } else {
    sizes.clear();
    for (int size = 256; size <= options.image_size.value_or(1536); size += 128) sizes.emplace_back(size);
    require(!sizes.empty(), "--task study goes from 256 pixels to --img-size, which is below that");
  }
  Json runs = Json::array();
  std::string table =
      fmt::format("{:>6} {:>7} {:>9} {:>9}  {}", "pixels", "mAP50", "mAP50-95", "ms/image", "weights");
  for (const fs::path& weights : flags.options.predictor.weights) {
    for (const std::optional<int>& size : sizes) {
      options.predictor.weights = {weights};
      options.image_size = size;
      const ScoringSummary scoring = score_weights(options, device);
      const Score& score = scoring.metrics.overall;
      const double time = milliseconds_each(scoring.seconds, scoring);
      table += fmt::format("\n{:>6} {:>7.3f} {:>9.3f} {:>9.1f}  {}", scoring.image_size, score.ap50, score.ap,
                           time, weights.string());
      runs.push_back({{"weights", weights.string()},
                      {"image_size", scoring.image_size},
                      {"milliseconds_per_image", time}});
      runs.back()["boxes"] = score.boxes;
      for (const MetricValue& metric : scoring.metrics.values) runs.back()[metric.name] = metric.value;
    }
  }
  say_line(table);
  return {{"runs", runs}};
}

Json run(ValFlags& flags, const CLI::App& command) {
  ScoringOptions& options = flags.options;
  const bool compares = flags.task == "speed" || flags.task == "study";
  for (const char* name : {"--save-json", "--save-txt", "--save-hybrid"}) {
    require(command.count(name) == 0 || (!compares && !options.location.project.empty()),
            "{} writes files, which {} does not", name, compares ? "--task " + flags.task : "--project ''");
  }
  const auto device = flags.device.open();
  settle_precision(command, *device, options.predictor);
  if (compares) return compare_weights(flags, *device);
  options.split = flags.task;
  return score_once(options, *device);
}

}  // namespace

void add_val(CLI::App& command) {
  const auto flags = std::make_shared<ValFlags>();
  ScoringOptions& options = flags->options;
  begin_group(command, "Input");
  command.add_option("--data", options.data, "The dataset's data.yaml")->required();
  command
      .add_option("--task", flags->task, "A split; or time each of the weights, or score them at many sizes")
      ->capture_default_str()
      ->check(CLI::IsMember({"train", "val", "test", "speed", "study"}));
  command
      .add_option("--img-size,--img,--imgsz", options.image_size,
                  "The longer side. Default: the size of validation in training")
      ->check(CLI::Range(1, max_image_size));
  command.add_flag("--single-cls", options.single_class, "Treat all labels and detections as one class");
  add_predictor_flags(command, options.predictor, flags->device);
  command
      .add_option("--batch-size,--batch", options.batch_size,
                  "Scores do not depend on it. Default: by the device")
      ->check(CLI::Range(1, max_batch_size));
  add_workers_flag(command, options.workers);
  add_location_flags(command, options.location);
  command.add_flag("--coco-metrics", options.coco_metrics, "Also compute the twelve numbers of pycocotools");
  command.add_flag("--save-json", options.saves_json, "Write the detections as a COCO results file");
  command.add_flag("--save-txt", options.saves_labels, "Write them as YOLO label files, to labels/");
  command.add_flag("--save-hybrid", options.saves_hybrid, "The same, merged with the dataset's own labels");
  command.add_flag("--save-conf", options.saves_scores, "End each line of those with its score");
  command.add_flag("--noplots", options.skips_plots, "Write no pictures and no report.html");
  accept_flag(command, "--verbose");
  refuse_flag(command, "--merge", "yoke's NMS does not average boxes");
  accept_flag(command, "--v5-metric");
  command.footer("Example: yoke val --weights runs/train/exp/weights/best.safetensors --data data.yaml");
  set_action(command, [flags, &command] { return run(*flags, command); });
}

}  // namespace yoke
