#include "api/planning.h"

#include <algorithm>

#include "api/device_choice.h"
#include "data/dataset_file.h"
#include "engine/backends.h"
#include "engine/io/log.h"
#include "graph/weights/output_file.h"
#include "report/callbacks.h"
#include "report/charts.h"
#include "report/pictures.h"
#include "train/job.h"

namespace yoke {
namespace {

/// No labels are read. COCO averages 7.
constexpr int assumed_boxes_per_image = 32;

struct PlanTarget {
  std::unique_ptr<Backend> backend;
  Budget budget;
  bool guesses_workspaces = false;
};

PlanTarget choose_target(const PlanningOptions& options, int ranks) {
  if (options.gpu.empty()) {
    std::unique_ptr<Device> device = device_choice_of(options.config).open();
    Budget budget = Budget::of(*device, {});
    budget.limit = options.config.memory_limit.value_or(budget.limit);
    return {std::move(device), budget};
  }
  const auto found = std::ranges::find(gpu_cards(), options.gpu, &GpuCard::key);
  require(found != gpu_cards().end(), "--gpu: {} is not a card that yoke knows", options.gpu);
  const GpuCard& card = *found;
  const Budget budget = Budget::of_absent_gpu(options.config.memory_limit.value_or(card.memory_bytes), ranks);
  try {
    return {describe_gpu(card), budget};
  } catch (const InputError& error) {
    say("Workspaces are estimates, since cuDNN cannot be asked: {}.", error.what());
    return {estimate_gpu(card), budget, true};
  }
}

JsonReport report_sizes(const RunPlan& plan, bool guesses_workspaces) {
  constexpr auto row = "{:<10} {:>16} {:>11} {:>11} {:>12} {:>12} {:>12} {:>11} {:>11} {:>12} {:>14}";
  say(row, "", "input", "weights", "optimiser", "activations", "workspace", "reserve", "total", "recomputed",
      "rewritten", "micro-batches");
  JsonReport sizes = JsonReport::array();
  for (const SizePlan& size : plan.sizes) {
    const size_t workspace = size.largest().largest_workspace();
    const size_t total = plan.fixed_bytes() + size.arena_bytes();
    say(row, size.training ? "training" : "validation",
        to_string({size.shape.images, size.shape.height, size.shape.width}), format_bytes(plan.weight_bytes),
        format_bytes(plan.optimizer_bytes), format_bytes(size.arena_bytes() - workspace),
        (guesses_workspaces ? "~" : "") + format_bytes(workspace), "~" + format_bytes(plan.reserve_bytes),
        format_bytes(total), fmt::format("{:.1f}%", 100 * size.recomputed_flops_fraction()),
        format_bytes(size.largest().recomputed_bytes), size.parts.size());
    sizes.push_back({{"training", size.training},
                     {"batch_size", size.shape.images},
                     {"height", size.shape.height},
                     {"width", size.shape.width},
                     {"arena_bytes", size.arena_bytes()},
                     {"workspace_bytes", workspace},
                     {"total_bytes", total},
                     {"recompute_flops_fraction", size.recomputed_flops_fraction()},
                     {"recompute_bytes", size.largest().recomputed_bytes},
                     {"micro_batches", size.parts.size()}});
  }
  say("~ marks an estimate. Recomputation adds the fraction of arithmetic 'recomputed', and writes the bytes "
      "'rewritten' again.");
  return sizes;
}

void draw_largest_arena(const RunPlan& plan, const Backend& backend, const PlanningOptions& options) {
  const SizePlan& largest = *std::ranges::max_element(plan.sizes, {}, &SizePlan::arena_bytes);
  const fs::path path = fs::absolute(options.config.project / options.picture);
  require(path.extension() == ".png", "--picture: {} must end in .png", options.picture.string());
  require_replaceable(path, OutputKind::picture);
  create_directories(path.parent_path());
  const std::string title = fmt::format("The arena over one step: {} images of {}x{} on {}", largest.parts[0],
                                        largest.shape.width, largest.shape.height, backend.name());
  write_file(path, signed_png(encode_picture(path, rasterize(arena_chart(largest.largest(), title), 1))));
}

}  // namespace

JsonReport run_planning(const PlanningOptions& options) {
  const TrainConfig& config = options.config;
  const int ranks = local_rank_count(config) * options.machines;
  const PlanTarget target = choose_target(options, ranks);
  Backend& backend = *target.backend;
  std::optional<int> classes;
  std::optional<DatasetFile> dataset;
  if (!config.data.empty()) classes = static_cast<int>(dataset.emplace(config.data).names().size());
  if (config.single_class) classes = 1;
  const Setup setup =
      load_setup(config, classes, backend, {.ranks = ranks}, dataset ? &*dataset : nullptr).setup;
  const Job job = resolve(setup, DatasetStatistics::synthetic(assumed_boxes_per_image), backend,
                          target.budget, memory_needed_by(standard_callbacks(config)));
  const Workload& workload = job.workload;
  const RunPlan plan = plan_run(job.model(), workload, backend, target.budget);

  const JsonReport sizes = report_sizes(plan, target.guesses_workspaces);
  if (plan.fits()) {
    say("It fits: {} of {} on {}{} in {}{}.", format_bytes(plan.total_bytes()), format_bytes(plan.limit),
        ranks > 1 ? "each " : "", backend.name(), name_of(job.model().dtype()),
        plan.micro_batches() > 1 ? ", with batch-norm statistics per micro-batch" : "");
  } else {
    say("It does not fit: {}.", explain_shortage(plan, job.model(), workload, backend, target.budget));
  }
  if (!options.picture.empty()) draw_largest_arena(plan, backend, options);
  return {{"fits", plan.fits()},
          {"total_bytes", plan.total_bytes()},
          {"arena_bytes", plan.arena_bytes()},
          {"recompute_flops_fraction", plan.recomputed_flops_fraction()},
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

}  // namespace yoke
