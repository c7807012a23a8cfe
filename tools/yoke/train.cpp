#include "tools/yoke/commands.h"
#include "tools/yoke/ranks.h"
#include "train/progress.h"
#include "train/trainer.h"

namespace yoke {
namespace {

struct TrainFlags {
  TrainOptions options;
  DeviceFlags device;
  RankFlags ranks;
};

void check_combination(const CLI::App& command, const TrainOptions& options) {
  require(options.resume || !options.data.empty(), "--data is required; see yoke train --help");
  for (const char* name :
       {"--cfg",           "--weights",   "--hyp",    "--batch-size",      "--img-size",     "--seed",
        "--multi-scale",   "--rect",      "--epochs", "--label-smoothing", "--name",         "--noval",
        "--image-weights", "--patience",  "--quad",   "--single-cls",      "--close-mosaic", "--dialect",
        "--freeze",        "--optimizer", "--adam",   "--cos-lr",          "--linear-lr"}) {
    require(!options.resume || command.count(name) == 0,
            "{} cannot go with --resume, which keeps the run's own settings", name);
  }
}

Json run(const TrainOptions& options, Device& device, Group& group) {
  const TrainSummary summary = train(options, device, group);
  const Score& best = summary.best;
  say("Trained for {}. Best weights: {}", format_duration(summary.seconds),
      (summary.folder / "weights/best.safetensors").string());
  say("mAP50 {:.3f}, mAP50-95 {:.3f}. Predictions: {}", best.ap50, best.ap,
      (summary.folder / "predictions.jpg").string());
  return {{"save_dir", summary.folder.string()},
          {"epochs", summary.epochs},
          {"map50", best.ap50},
          {"map", best.ap},
          {"seconds", summary.seconds},
          {"images_per_second", summary.images_per_second},
          {"peak_bytes", summary.peak_bytes},
          {"planned_bytes", summary.planned_bytes}};
}

}  // namespace

void add_train(CLI::App& command) {
  const auto flags = std::make_shared<TrainFlags>();
  TrainOptions& options = flags->options;
  command.add_option("--data", options.data, "The dataset's data.yaml");
  command
      .add_option_function<std::string>(
          "--resume", [&options](const std::string& path) { options.resume = path; },
          "Go on from a run's last.safetensors, or from the latest run under --project")
      ->expected(0, 1)
      ->type_name("[FILE]");
  add_step_flags(command, options.job);
  add_size_flags(command, options.job);
  command.add_option("--epochs", options.epochs, "Passes over the training images")
      ->capture_default_str()
      ->check(CLI::Range(1, 1000000));
  command
      .add_option("--patience", options.patience,
                  "Stop after this many epochs without a better score; 0 for never")
      ->capture_default_str()
      ->check(CLI::Range(0, 1000000));
  command.add_option("--label-smoothing", options.job.label_smoothing, "Of the class targets")
      ->check(CLI::Range(0.0, 1.0));
  add_location_flags(command, options.location);
  command.add_flag("--noval,--notest", options.validate_last_only, "Validate only after the last epoch");
  command.add_flag("--nosave", options.save_last_only, "Save only after the last epoch");
  flags->device.add_to(command);
  flags->ranks.add_to(command);
  add_gpu_flags(command, flags->device, options.replay);
  for (const char* name :
       {"--entity", "--bucket", "--upload_dataset", "--bbox_interval", "--artifact_alias"}) {
    const auto reject = [name](const std::string&) {
      refuse("{} is for a hosted service, which yoke does not use; remove it", name);
    };
    command.add_option_function<std::string>(name, reject)->expected(0, 1)->group("");
  }
  command.footer(
      "Example: yoke train --cfg yolov7-tiny --hyp hyp.scratch.tiny --data data.yaml --img 640 --batch-size "
      "16");
  set_action(command, [flags, &command] {
    check_combination(command, flags->options);
    return flags->ranks.run(flags->device, flags->options.job.division,
                            [&](Device& device, Group& group) { return run(flags->options, device, group); });
  });
}

}  // namespace yoke
