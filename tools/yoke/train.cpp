#include "engine/io/console.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/ranks.h"
#include "train/evolution.h"
#include "train/resume.h"

namespace yoke {
namespace {

struct TrainFlags {
  TrainOptions options;
  DeviceFlags device;
  RankFlags ranks;
  int generations = 0;
};

void check_combination(const TrainOptions& options, bool evolves) {
  require(options.resume || !options.data.empty(), "--data is required; see yoke train --help");
  require(options.patience == 0 || !(evolves || options.validate_last_only),
          "--patience needs a score after each epoch, which {} does not give; leave one out",
          evolves ? "--evolve" : "--noval");
  require(options.save_period <= 0 || !evolves,
          "--save-period cannot go with --evolve, which keeps only the best weights");
}

/// A resumed run gets back the devices that it had, before its ranks are started.
std::optional<StoppedRun> open_stopped_run(TrainFlags& flags) {
  DeviceFlags& device = flags.device;
  RankOptions& ranks = flags.ranks.options;
  Hardware& hardware = flags.options.hardware;
  hardware = {device.device, ranks.processes, device.threads, device.autotune, ranks.hang_timeout};
  if (!flags.options.resume) return std::nullopt;
  StoppedRun stopped = StoppedRun::open(flags.options);
  device.device = hardware.device;
  device.threads = hardware.threads;
  device.autotune = hardware.autotune;
  ranks.processes = hardware.processes;
  ranks.hang_timeout = hardware.hang_timeout;
  return stopped;
}

Json run(const TrainOptions& options, const std::optional<StoppedRun>& stopped, Session& session) {
  const TrainSummary summary = train(options, session, stopped ? &*stopped : nullptr);
  const Score& best = summary.best;
  say("Trained for {}. Best weights: {}", format_duration(summary.seconds),
      (summary.folder / best_weights).string());
  say("mAP50 {:.3f}, mAP50-95 {:.3f}.{}", best.ap50, best.ap,
      options.skips_plots
          ? ""
          : fmt::format(" Predictions: {}. Report: {}", (summary.folder / "predictions.jpg").string(),
                        (summary.folder / "report.html").string()));
  return {{"save_dir", summary.folder.string()},
          {"epochs", summary.epochs},
          {"map50", best.ap50},
          {"map", best.ap},
          {"seconds", summary.seconds},
          {"images_per_second", summary.images_per_second},
          {"peak_bytes", summary.peak_bytes},
          {"planned_bytes", summary.planned_bytes}};
}

Json run_evolution(const TrainFlags& flags, Session& session) {
  const EvolutionSummary summary = evolve(flags.options, flags.generations, session);
  say("mAP50 {:.3f}, mAP50-95 {:.3f}. To train with these settings: --hyp {}", summary.best.ap50,
      summary.best.ap, (summary.folder / "hyp_evolve.yaml").string());
  return {{"save_dir", summary.folder.string()},
          {"generations", summary.generations},
          {"map50", summary.best.ap50},
          {"map", summary.best.ap}};
}

/// As upstream, where --resume then means to go on with the folder's generations.
void prepare_evolution(const CLI::App& command, TrainOptions& options) {
  if (command.count("--project") + command.count("--logdir") == 0) options.location.project = "runs/evolve";
  require(options.resume.value_or("").empty(),
          "--evolve goes on from the folder that --name gives, not from a file");
  options.location.reuse |= std::exchange(options.resume, {}).has_value();
}

void add_evolve_flag(CLI::App& command, int& generations) {
  const auto read = [&generations](const std::string& text) {
    generations = 300;
    require(text.empty() || (CLI::detail::lexical_cast(text, generations) && generations > 0),
            "--evolve: expected nothing or a number of generations, not '{}'", text);
  };
  command
      .add_option_function<std::string>("--evolve", read,
                                        "Search for hyperparameters, by training N times or 300")
      ->expected(0, 1)
      ->type_name("[N]");
}

/// What acts only over a whole run.
void add_recipe_flags(CLI::App& command, JobOptions& job) {
  CLI::Option* cosine = command.add_flag_callback(
      "--cos-lr", [&job] { job.cosine_schedule = true; }, "Lower the rate along a cosine");
  command
      .add_flag_callback(
          "--linear-lr", [&job] { job.cosine_schedule = false; }, "Lower the rate along a line")
      ->excludes(cosine);
  command.add_flag(keep_priors_setting.flag, job.keeps_priors, keep_priors_setting.help);
  command
      .add_option("--close-mosaic", job.close_mosaic,
                  "Turn mosaic, mixup and pasting off for the last N epochs")
      ->check(CLI::Range(0, 1000000));
  command.add_option("--label-smoothing", job.label_smoothing, "Of the class targets")
      ->check(CLI::Range(0.0, 1.0));
}

void add_result_flags(CLI::App& command, TrainOptions& options) {
  add_location_flags(command, options.location);
  command.add_option("--logdir", options.location.project, "The same as --project")->excludes("--project");
  command.add_flag("--noval,--notest", options.validate_last_only, "Validate only after the last epoch");
  command.add_flag("--nosave", options.save_last_only, "Save only after the last epoch");
  command.add_option("--save-period", options.save_period, "Also keep the weights of every Nth epoch");
  command.add_flag("--noplots", options.skips_plots, "Write no pictures and no report.html");
  accept_flag(command, "--v5-metric");
  for (const char* name :
       {"--entity", "--bucket", "--upload_dataset", "--bbox_interval", "--artifact_alias"}) {
    refuse_flag(command, name, "it is for a hosted service, which yoke does not use");
  }
}

}  // namespace

void add_train(CLI::App& command) {
  const auto flags = std::make_shared<TrainFlags>();
  TrainOptions& options = flags->options;
  begin_group(command, "Data");
  command.add_option("--data", options.data, "The dataset's data.yaml");
  begin_group(command, "Model");
  command
      .add_option_function<std::string>(
          "--resume", [&options](const std::string& path) { options.resume = path; },
          "Go on from a run's last.safetensors, or from the latest unfinished run under --project")
      ->expected(0, 1)
      ->type_name("[FILE]");
  add_step_flags(command, options.job);
  add_size_flags(command, options.job);
  begin_group(command, "Training");
  command.add_option("--epochs", options.epochs, "Passes over the training images")
      ->capture_default_str()
      ->check(CLI::Range(1, 1000000));
  command
      .add_option("--patience", options.patience,
                  "Stop after this many epochs without a better score; 0 for never")
      ->capture_default_str()
      ->check(CLI::Range(0, 1000000));
  add_recipe_flags(command, options.job);
  add_evolve_flag(command, flags->generations);
  add_result_flags(command, options);
  flags->device.add_to(command);
  flags->ranks.add_to(command);
  add_gpu_flags(command, flags->device, options.replay);
  command.footer(
      "Example: yoke train --cfg yolov7-tiny --hyp hyp.scratch.tiny --data data.yaml --img 640 --batch-size "
      "16");
  set_action(command, [flags, &command] {
    if (flags->generations > 0) prepare_evolution(command, flags->options);
    for (const CLI::Option* option : command.get_options()) {
      if (option->count() > 0) flags->options.given.insert("--" + option->get_lnames().front());
    }
    check_combination(flags->options, flags->generations > 0);
    const std::optional<StoppedRun> stopped = open_stopped_run(*flags);
    return flags->ranks.run(flags->device, [&](Session& session) {
      ProcessGroup& group = session.group();
      BatchSharding& sharding = flags->options.job.sharding;
      sharding = {group.rank(), group.size(), sharding.synchronizes,
                  [&group](int value) { return group.all_reduce_max(value); }};
      return flags->generations > 0 ? run_evolution(*flags, session) : run(flags->options, stopped, session);
    });
  });
}

}  // namespace yoke
