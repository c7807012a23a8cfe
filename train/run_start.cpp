#include "train/run_start.h"

#include <nlohmann/json.hpp>

#include "engine/host_memory.h"
#include "engine/io/console.h"
#include "engine/io/packing.h"
#include "infer/scoring.h"
#include "train/loss_meter.h"
#include "train/results_table.h"
#include "train/settings.h"

namespace yoke {
namespace {

/// What a process holds before it plans varies by about this much from one start to the next. A plan has
/// slack for it.
constexpr size_t base_variation = 4 << 20;

/// Whether the run is asked to use memory as it did, and can.
bool can_repeat_plan(const StoppedRun& run, const nlohmann::json& settings, const StoredPlan& now) {
  const StoredPlan& then = run.progress.plan;
  for (const char* key : {"memory_limit", "workers", "precision"}) {
    if (run.settings->value(key, nlohmann::json()) != settings[key]) return false;
  }
  const size_t growth = now.base - std::min(now.base, then.base + base_variation);
  return then.ranks == now.ranks && then.is_on_host == now.is_on_host &&
         then.total_bytes + growth <= now.limit;
}

}  // namespace

Budget shared_budget(const Job& job, Device& device, ProcessGroup& group) {
  release_freed_memory();
  Budget budget =
      Budget::of(device, job.options().memory_limit, static_cast<int>(group.machine_ranks().size()));
  // The process holds the starting weights now, but lets them go before it takes the plan's memory.
  if (device.is_host()) budget.base -= std::min(budget.base, job.held_start_bytes());
  for (const std::string& packed : group.all_gather(Packer().put(budget).bytes)) {
    const auto theirs = Unpacker{packed}.take<Budget>();
    budget.limit = std::min(budget.limit, theirs.limit);
    budget.base = std::max(budget.base, theirs.base);
  }
  return budget;
}

Workload settle_job(Job& job, const RunData& data, int epochs, Device& device, const Budget& budget) {
  const auto work_at = [&](int batch_size) {
    return job.workload(data.training, data.validation, batch_size);
  };
  job.settle_batch_size(work_at, static_cast<int>(data.training.size()), device, budget);
  job.settle_recipe(std::ssize(data.training), epochs);
  return work_at(job.options().batch_size);
}

bool names_another_folder(const TrainOptions& options, const StoppedRun& run) {
  const auto& given = options.given;
  const bool has_project = given.contains("--project") || given.contains("--logdir");
  const fs::path project = has_project ? options.location.project : run.folder().parent_path();
  const fs::path name = given.contains("--name") ? fs::path(options.location.name) : run.folder().filename();
  std::error_code absent;
  return !options.resume.value_or("").empty() && !fs::equivalent(project / name, run.folder(), absent);
}

EvalResult score_saved_weights(const fs::path& weights, const Job& job, const RunData& data, Device& device) {
  return findings_of_weights({.weights = {weights},
                              .precision = std::min(job.model().dtype(), DType::f32),
                              .memory_limit = job.options().memory_limit},
                             data.validation, device);
}

RunStart::RunStart(const TrainOptions& options, const Job& job, const RunData& data,
                   const StoppedRun* stopped)
    : stopped(stopped) {
  const DataIdentity identity = DataIdentity::of(data);
  if (stopped != nullptr) {
    progress = stopped->progress;
    progress.data.require_continued_by(data, options.data, stopped->names, progress.training_images);
    // --patience must not wait for a score that other labels gave.
    if (!progress.data.sample.empty() && progress.data.validation != identity.validation)
      progress.top_fitness = 0;
  }
  progress.data = identity;
  progress.training_images = std::ssize(data.training);
  if (progress.results.empty()) progress.results = results_header(job.model().head());
  const LossMeter::Sums zero_sums = LossMeter::zero_sums(job.model().head());
  if (progress.loss_sums.empty()) progress.loss_sums = zero_sums;
  require(progress.loss_sums.size() == zero_sums.size(),
          "--resume: the run's loss had {} terms, and the model's has {}", progress.loss_sums.size() - 1,
          zero_sums.size() - 1);
}

RunPlan RunStart::plan(const TrainOptions& options, Job& job, const RunData& data, Device& device,
                       ProcessGroup& group) {
  const Budget available = shared_budget(job, device, group);
  const Workload workload = settle_job(job, data, options.epochs, device, available);
  // Ranks whose files differ only in what is `auto` have looked the same until now.
  group.require_same({{"the hyperparameters", job.hyperparameters().to_yaml()}});

  const StoredPlan before = progress.plan;
  StoredPlan& now = progress.plan = {available.limit, available.base, 0, 0, group.size(), device.is_host()};
  if (stopped != nullptr &&
      group.all_reduce_max(can_repeat_plan(*stopped, settings_record(options, job), now) ? 0 : 1) == 0)
    now = before;
  RunPlan plan = plan_or_refuse(job.model(), workload, device, {now.limit, now.base});
  plan.limit = std::max(std::min(plan.limit, available.limit), plan.total_bytes());
  now.total_bytes = plan.total_bytes();
  now.micro_batches = plan.micro_batches();
  if (before.micro_batches > 0 && before.micro_batches != now.micro_batches) {
    say("Warning: with this memory a batch runs in up to {} parts instead of {}, so the weights will differ "
        "from "
        "those of a run that was never stopped.",
        now.micro_batches, before.micro_batches);
  }
  return plan;
}

void RunStart::find_best(const Job& job, const RunData& data, Device& device, const ProcessGroup& group) {
  if (stopped == nullptr || group.rank() > 0) return;
  best = EarlierBest::find(*stopped, progress.data.validation);
  if (!best || best->score) return;
  best->score = score_saved_weights(best->path, job, data, device).metrics.overall;
  release_freed_memory();
}

}  // namespace yoke
