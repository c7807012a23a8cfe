#include <algorithm>

#include "data/dataset_file.h"
#include "engine/backends.h"
#include "engine/io/console.h"
#include "graph/weights/output_file.h"
#include "report/callbacks.h"
#include "report/charts.h"
#include "report/pictures.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/ranks.h"
#include "tools/yoke/setting_flags.h"

namespace yoke {
namespace {

/// Assumed of every image, since no data is read. COCO averages 7.
constexpr int imagined_boxes = 32;

struct PlanFlags {
  TrainConfig config;
  RankFlags ranks;
  std::string gpu;
  fs::path picture;
};

struct Target {
  std::unique_ptr<Backend> backend;
  Budget budget;
  bool guesses_workspaces = false;
};

Target choose_target(const PlanFlags& flags, int ranks) {
  if (flags.gpu.empty()) {
    std::unique_ptr<Device> device = device_choice_of(flags.config).open();
    Budget budget = Budget::of(*device, {});
    budget.limit = flags.config.memory_limit.value_or(budget.limit);
    return {std::move(device), budget};
  }
  const GpuCard& card = *std::ranges::find(gpu_cards(), flags.gpu, &GpuCard::key);
  const Budget budget = Budget::of_absent_gpu(flags.config.memory_limit.value_or(card.memory_bytes), ranks);
  try {
    return {describe_gpu(card), budget};
  } catch (const InputError& error) {
    say("Workspaces are estimates, since cuDNN cannot be asked: {}.", error.what());
    return {estimate_gpu(card), budget, true};
  }
}

Json report_sizes(const RunPlan& plan, bool guesses_workspaces) {
  constexpr auto row = "{:<10} {:>16} {:>11} {:>11} {:>12} {:>12} {:>12} {:>11} {:>10} {:>12} {:>6}";
  say(row, "", "input", "weights", "optimiser", "activations", "workspace", "reserve", "total", "redone",
      "rewritten", "parts");
  Json sizes = Json::array();
  for (const SizePlan& size : plan.sizes) {
    const size_t workspace = size.largest().largest_workspace();
    const size_t total = plan.fixed_bytes() + size.arena_bytes();
    say(row, size.training ? "training" : "validation",
        to_string({size.shape.images, size.shape.height, size.shape.width}), format_bytes(plan.weight_bytes),
        format_bytes(plan.optimizer_bytes), format_bytes(size.arena_bytes() - workspace),
        (guesses_workspaces ? "~" : "") + format_bytes(workspace), "~" + format_bytes(plan.reserve_bytes),
        format_bytes(total), fmt::format("{:.1f}%", 100 * size.repeated_flops_fraction()),
        format_bytes(size.largest().repeated_bytes), size.parts.size());
    sizes.push_back({{"training", size.training},
                     {"batch_size", size.shape.images},
                     {"height", size.shape.height},
                     {"width", size.shape.width},
                     {"arena_bytes", size.arena_bytes()},
                     {"workspace_bytes", workspace},
                     {"total_bytes", total},
                     {"recompute_flops_fraction", size.repeated_flops_fraction()},
                     {"recompute_bytes", size.largest().repeated_bytes},
                     {"micro_batches", size.parts.size()}});
  }
  say("~ marks an estimate. Recomputation adds the share of arithmetic 'redone', and writes the bytes "
      "'rewritten' again.");
  return sizes;
}

Json run(const PlanFlags& flags) {
  const TrainConfig& config = flags.config;
  const int ranks = RankFlags::processes(config) * flags.ranks.options.machines.value_or(1);
  const Target target = choose_target(flags, ranks);
  Backend& backend = *target.backend;
  std::optional<int> classes;
  if (!config.data.empty()) classes = static_cast<int>(DatasetFile(config.data).names().size());
  if (config.single_class) classes = 1;
  const Setup setup = load_setup(config, classes, backend, {.ranks = ranks}).setup;
  const Job job = resolve(setup, DatasetStatistics::synthetic(imagined_boxes), backend, target.budget,
                          memory_needed_by(standard_callbacks(config)));
  const Workload& workload = job.workload;
  const RunPlan plan = plan_run(job.model(), workload, backend, target.budget);

  const Json sizes = report_sizes(plan, target.guesses_workspaces);
  if (plan.fits()) {
    say("It fits: {} of {} on {}{} in {}{}.", format_bytes(plan.total_bytes()), format_bytes(plan.limit),
        ranks > 1 ? "each " : "", backend.name(), name_of(job.model().dtype()),
        plan.micro_batches() > 1 ? ", with batch-norm statistics per micro-batch" : "");
  } else {
    say("It does not fit: {}.", explain_shortage(plan, job.model(), workload, backend, target.budget));
  }
  if (!flags.picture.empty()) {
    const SizePlan& largest = *std::ranges::max_element(plan.sizes, {}, &SizePlan::arena_bytes);
    const fs::path path = fs::absolute(config.project / flags.picture);
    require(path.extension() == ".png", "--picture: {} must end in .png", flags.picture.string());
    require_replaceable(path, OutputKind::picture);
    create_directories(path.parent_path());
    const std::string title =
        fmt::format("The arena over one step: {} images of {}x{} on {}", largest.parts[0],
                    largest.shape.width, largest.shape.height, backend.name());
    write_file(path, signed_png(encode_picture(path, rasterize(arena_chart(largest.largest(), title), 1))));
  }
  return {{"fits", plan.fits()},
          {"total_bytes", plan.total_bytes()},
          {"arena_bytes", plan.arena_bytes()},
          {"recompute_flops_fraction", plan.repeated_flops_fraction()},
          {"limit_bytes", plan.limit},
          {"weight_bytes", plan.weight_bytes},
          {"optimizer_bytes", plan.optimizer_bytes},
          {"reserve_bytes", plan.reserve_bytes},
          {"batch_size", job.config.batch_size},
          {"ranks", ranks},
          {"micro_batches", plan.micro_batches()},
          {"workspaces_estimated", target.guesses_workspaces},
          {"sizes", sizes}};
}

}  // namespace

void add_plan(CLI::App& command) {
  const auto flags = std::make_shared<PlanFlags>();
  flags->config.project.clear();
  add_setting_flags(command, flags->config, Command::plan);
  command.get_option("--data")->description("A data.yaml, read only for its number of classes");
  command.get_option("--project")->description("The folder that --picture is relative to");
  flags->ranks.add_to(command);
  std::vector<std::string> cards;
  for (const GpuCard& card : gpu_cards()) cards.emplace_back(card.key);
  begin_group(command, "The plan");
  command.add_option("--gpu", flags->gpu, "Plan for this card, instead of a device that is present")
      ->check(CLI::IsMember(cards));
  command.add_option("--picture", flags->picture, "Draw the largest size's arena over time into this .png");
  command.footer("Example: yoke plan --cfg yolov7-w6 --img 1280 --batch-size 8 --gpu 2080ti");
  set_action(command, [flags] { return run(*flags); });
  // So that a training command can be planned by changing only its first word.
  refuse_flag(command, "--resume", "plan takes a run's own flags, which are in its opt.yaml");
  accept_other_settings(command, flags->config);
}

}  // namespace yoke
