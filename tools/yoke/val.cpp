#include "api/validation.h"
#include "tasks/class_columns.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/inference_flags.h"
#include "tools/yoke/score_entries.h"
#include "tools/yoke/terminal.h"
#include "train/config/settings.h"

namespace yoke {
namespace {

struct ValFlags {
  ScoringOptions options;
  DeviceFlags device;
  std::string task = "val";
};

Json metrics_entry(const Metrics& metrics) {
  Json entry{{class_columns(metrics).unit, metrics.overall.boxes}};
  add_scores(entry, metrics.values);
  return entry;
}

/// A model that finds nothing has no best threshold.
void add_best_threshold(Json& entry, const Score& score) {
  if (score.best_f1 > 0)
    entry.update({{"best_confidence", score.best_confidence}, {"best_f1", score.best_f1}});
}

Json validation_result(const ScoringSummary& summary) {
  const Metrics& metrics = summary.metrics;
  Json result{{"task", summary.task}, {"images", metrics.images}};
  result.update(metrics_entry(metrics));
  add_best_threshold(result, metrics.overall);
  result["per_class"] = Json::array();
  for (size_t id = 0; id < summary.names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    Json entry{{"class", id}, {"name", summary.names[id]}, {class_columns(metrics).unit, score.boxes}};
    for (const auto& [name, value] : named_scores(score, metrics)) entry[name] = value;
    add_best_threshold(entry, score);
    for (const Metrics& other : metrics.others) {
      for (const auto& [name, value] : named_scores(other.classes[id], other))
        entry[other.group][name] = value;
    }
    result["per_class"].push_back(entry);
  }
  for (const auto& [group, values] : summary.coco) {
    for (const CocoValue& one : values) group_entry(result, group)["coco"].push_back(one.value);
  }
  result["milliseconds_per_image"] = milliseconds_per_image(summary);
  if (!summary.folder.empty()) result["save_dir"] = summary.folder.string();
  return result;
}

Json comparison_result(const std::vector<ComparedWeights>& compared) {
  Json runs = Json::array();
  for (const auto& [weights, summary] : compared) {
    runs.push_back({{"weights", weights.string()},
                    {"image_size", summary.image_size},
                    {"milliseconds_per_image", milliseconds_per_image(summary)}});
    runs.back().update(metrics_entry(summary.metrics));
  }
  return {{"runs", runs}};
}

Json run(ValFlags& flags, const CLI::App& command) {
  ScoringOptions& options = flags.options;
  const bool compares = flags.task == "speed" || flags.task == "study";
  for (const char* name : {"--save-json", "--save-txt", "--save-hybrid"}) {
    require(command.count(name) == 0 || (!compares && !options.location.project.empty()),
            "{} writes files, which {} does not", name, compares ? "--task " + flags.task : "--project ''");
  }
  Session session(flags.device.opener(), terminal_hooks());
  apply_half_flag(command, session.device(), options.predictor);
  if (compares) {
    const Comparison comparison = flags.task == "speed" ? Comparison::speed : Comparison::study;
    return comparison_result(compare_weights(options, comparison, session));
  }
  options.split = flags.task;
  return validation_result(run_validation(options, session));
}

}  // namespace

void add_val(CLI::App& command) {
  const auto flags = std::make_shared<ValFlags>();
  ScoringOptions& options = flags->options;
  begin_group(command, "Input");
  command.add_option("--data", options.data, "The dataset's data.yaml, or a folder of class folders")
      ->required();
  command
      .add_option("--task", flags->task, "A split; or time each of the weights, or score them at many sizes")
      ->capture_default_str()
      ->check(CLI::IsMember({"train", "val", "test", "speed", "study"}));
  // As in training, only the longer side of a shape counts for validation.
  add_size_flag(command, "The longer side. Default: the size of validation in training",
                [&options](int width, int height) { options.image_size = std::max(width, height); });
  command.add_flag("--single-cls", options.single_class, "Treat all labels and detections as one class");
  add_list(command, "--classes", options.subset.classes, "Score only these classes, by number or name");
  command
      .add_option_function<std::vector<std::string>>(
          "--fraction",
          [&options](const std::vector<std::string>& words) {
            TrainConfig config;
            set(config, *find_setting("fraction"), words);
            options.subset.fraction = config.fraction;
          },
          "The share or number of images to use in each split, as in training")
      ->type_name("TRAIN [VAL [TEST]]");
  add_predictor_flags(command, options.predictor, flags->device);
  command
      .add_option("--batch-size,--batch", options.batch_size,
                  "Scores do not depend on it. Default: by the device")
      ->check(CLI::Range(1, max_batch_size));
  add_workers_flag(command, options.workers);
  add_location_flags(command, options.location);
  command.add_flag("--coco-metrics", options.coco_metrics, "Also compute the numbers of pycocotools");
  command.add_flag("--save-json", options.saves_json, "Write the detections as a COCO results file");
  command.add_flag("--save-txt", options.saves_labels, "Write them as YOLO label files, to labels/");
  command.add_flag("--save-hybrid", options.saves_hybrid, "The same, merged with the dataset's own labels");
  command.add_flag("--save-conf", options.saves_scores, "End each line of those with its score");
  command.add_flag("--noplots", options.skips_plots, "Write no pictures and no report.html");
  accept_flag(command, "--verbose");
  refuse_flag(command, "--merge", "yoke's NMS does not average boxes");
  begin_group(command, "Predictions");
  command.add_flag("--agnostic-nms", options.predictor.nms.agnostic,
                   "Boxes of different classes suppress each other");
  command
      .add_option_function<std::string>(
          "--score-as",
          [&options](const std::string& name) {
            options.predictor.family = &find_dialect(name, "--score-as");
          },
          "The family, such as yolov5, whose thresholds and metric to follow. Default: the model's own")
      ->type_name("NAME");
  command.add_flag("--no-overlap-mask", options.separates_masks,
                   "Smaller labels cut no holes in the masks of larger ones");
  command.add_flag("--v5-metric", options.has_yolov5_curve, "End the curve of precision as YOLOv5 does");
  command.footer("Example: yoke val --weights runs/train/exp/weights/best.safetensors --data data.yaml");
  set_action(command, [flags, &command] { return run(*flags, command); });
}

}  // namespace yoke
