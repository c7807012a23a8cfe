#include "api/flags/val_flags.h"

#include "api/flags/inference_flags.h"
#include "api/flags/usage.h"
#include "train/config/settings.h"

namespace yoke {

void ValFlags::add_to(CLI::App& command) {
  begin_group(command, "Input");
  command.add_option("--data", options.data, "The dataset's data.yaml, or a folder of class folders")
      ->required();
  command.add_option("--task", task, "A split; or time each of the weights, or score them at many sizes")
      ->capture_default_str()
      ->check(CLI::IsMember({"train", "val", "test", "speed", "study"}));
  // As in training, only the longer side of a shape counts for validation.
  add_size_flag(command, "The longer side. Default: the size of validation in training",
                [this](int width, int height) { options.image_size = std::max(width, height); });
  command.add_flag("--single-cls", options.single_class, "Treat all labels and detections as one class");
  add_list(command, "--classes", options.subset.classes, "Score only these classes, by number or name");
  command
      .add_option_function<std::vector<std::string>>(
          "--fraction",
          [this](const std::vector<std::string>& words) {
            TrainConfig config;
            set(config, *find_setting("fraction"), words);
            options.subset.fraction = config.fraction;
          },
          "The share or number of images to use in each split, as in training")
      ->type_name("TRAIN [VAL [TEST]]");
  add_predictor_flags(command, options.predictor, device);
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
          [this](const std::string& name) { options.predictor.family = &find_dialect(name, "--score-as"); },
          "The family, such as yolov5, whose thresholds and metric to follow. Default: the model's own")
      ->type_name("NAME");
  command.add_flag("--no-overlap-mask", options.separates_masks,
                   "Smaller labels cut no holes in the masks of larger ones");
  command.add_flag("--v5-metric", options.has_yolov5_curve, "End the curve of precision as YOLOv5 does");
}

void ValFlags::complete(const CLI::App& command) {
  for (const char* name : {"--save-json", "--save-txt", "--save-hybrid"}) {
    require(command.count(name) == 0 || (!compares() && !options.location.project.empty()),
            "{} writes files, which {} does not", name, compares() ? "--task " + task : "--project ''");
  }
  if (!compares()) options.split = task;
}

}  // namespace yoke
