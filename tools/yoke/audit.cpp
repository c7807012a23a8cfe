#include "api/audit.h"

#include <cmath>

#include "api/flags/inference_flags.h"
#include "data/read/text_lines.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/terminal.h"

namespace yoke {
namespace {

struct AuditFlags {
  AuditOptions options;
  DeviceFlags device;
};

double hundredths(double value) {
  return std::round(value * 100) / 100;
}

Json corners_entry(const BoundingBox& box) {
  return {hundredths(box.left), hundredths(box.top), hundredths(box.right), hundredths(box.bottom)};
}

Json audited_object_entry(const AuditedObject& object, const std::vector<std::string>& names) {
  Json entry{
      {"class", object.class_id}, {"name", names[object.class_id]}, {"xyxy", corners_entry(object.box)}};
  if (const auto& box = object.rotated) {
    entry["xywhr"] = {hundredths(box->x), hundredths(box->y), hundredths(box->width), hundredths(box->height),
                      box->angle};
  }
  return entry;
}

Json audit_result(const AuditSummary& summary) {
  const ScoringSummary& scoring = summary.scoring;
  Json result{{"task", scoring.task}, {"images", scoring.metrics.images}, {"suspects", Json::array()}};
  for (const Suspect& suspect : summary.suspects) {
    Json entry{{"path", as_utf8(summary.paths[suspect.example])},
               {"kind", name_of(suspect.kind)},
               {"score", suspect.score},
               {"xyxy", corners_entry(suspect.subject().box)}};
    if (suspect.label) entry["label"] = audited_object_entry(*suspect.label, scoring.names);
    if (suspect.prediction) {
      entry["prediction"] = audited_object_entry(*suspect.prediction, scoring.names);
      entry["prediction"]["confidence"] = suspect.prediction->confidence;
    }
    result["suspects"].push_back(std::move(entry));
  }
  if (!scoring.folder.empty()) result["save_dir"] = scoring.folder.string();
  return result;
}

void add_audit_flags(CLI::App& command, AuditFlags& flags) {
  ScoringOptions& scoring = flags.options.scoring;
  begin_group(command, "Input");
  command.add_option("--data", scoring.data, "The dataset's data.yaml, or a folder of class folders")
      ->required();
  command.add_option("--split", scoring.split, "The split whose labels are audited")
      ->capture_default_str()
      ->check(CLI::IsMember({"train", "val", "test"}));
  refuse_flag(command, "--task", "audit names its split with --split");
  add_size_flag(command, "The longer side. Default: the size of validation in training",
                [&scoring](int width, int height) { scoring.image_size = std::max(width, height); });
  command.add_flag("--single-cls", scoring.single_class, "Treat all labels and detections as one class");
  add_predictor_flags(command, scoring.predictor, flags.device);
  command
      .add_option("--batch-size,--batch", scoring.batch_size,
                  "Suspects do not depend on it. Default: by the device")
      ->check(CLI::Range(1, max_batch_size));
  add_workers_flag(command, scoring.workers);
  add_location_flags(command, scoring.location);
  add_list(command, "--classes", flags.options.classes,
           "List only suspects of these classes, by number or name");
  CLI::Option* top =
      command.add_option("--top", flags.options.shown, "The most suspects that the page shows")
          ->capture_default_str()
          ->check(CLI::Range(1, AuditOptions::most_shown));
  command.add_flag("--noplots", scoring.skips_plots, "Write no page")->excludes(top);
  begin_group(command, "Predictions");
  command.get_option("--augment")
      ->description("Also predict at two smaller scales. Default: wherever that works");
  command.add_flag("--no-augment", flags.options.skips_augment, "Predict at one scale, in half the time")
      ->excludes("--augment");
}

}  // namespace

void add_audit(CLI::App& command) {
  const auto flags = std::make_shared<AuditFlags>();
  add_audit_flags(command, *flags);
  command.footer("Example: yoke audit --weights runs/train/exp/weights/best.safetensors --data data.yaml");
  set_action(command, [flags, &command] {
    ScoringOptions& scoring = flags->options.scoring;
    require(command.count("--top") == 0 || !scoring.location.project.empty(),
            "--top is for the page, which --project '' does not write");
    Session session(flags->device.opener(), terminal_hooks());
    flags->device.apply_half(session.device(), scoring.predictor);
    return audit_result(run_audit(flags->options, session));
  });
}

}  // namespace yoke
