#include "train/run_start.h"

#include <nlohmann/json.hpp>

#include "engine/host_memory.h"
#include "engine/io/log.h"
#include "engine/io/packing.h"
#include "infer/scoring.h"
#include "tasks/task.h"
#include "train/loss_meter.h"
#include "train/results_table.h"
#include "train/settings_record.h"

namespace yoke {
namespace {

/// What a process holds before it plans varies by about this much from one start to the next. A plan has
/// slack for it.
constexpr size_t base_variation = 4 << 20;

/// Whether the run is asked to use memory as it did before, and can.
bool can_repeat_plan(const StoppedRun& run, const nlohmann::json& settings, const StoredPlan& now) {
  if (run.is_finished()) return false;
  const StoredPlan& then = run.progress.plan;
  for (const char* key : {"memory_limit", "workers", "precision"}) {
    if (run.settings->value(key, nlohmann::json()) != settings[key]) return false;
  }
  const size_t growth = now.base - std::min(now.base, then.base + base_variation);
  return then.ranks == now.ranks && then.is_on_host == now.is_on_host &&
         then.total_bytes + growth <= now.limit;
}

}  // namespace

TrainingProgress starting_progress(const Setup& setup, const RunData& data, const StoppedRun* stopped) {
  const DataIdentity identity = DataIdentity::of(data);
  const LossMeter::Sums zero_sums = LossMeter::zero_sums(setup.model().head());
  TrainingProgress progress{.loss_sums = zero_sums};
  if (stopped != nullptr) {
    progress = stopped->progress;
    // The oldest checkpoints have no sums.
    if (progress.loss_sums.empty()) progress.loss_sums = zero_sums;
    require(progress.loss_sums.size() == zero_sums.size(),
            "--resume: the run's loss had {} terms, and the model's has {}", progress.loss_sums.size() - 1,
            zero_sums.size() - 1);
    // A finished run has no place in an epoch to keep, so its images may have changed.
    if (stopped->is_finished()) progress.training_images = std::ssize(data.training);
    progress.data.require_continued_by(data, setup.config.data, stopped->names, progress.training_images);
    // --patience must not wait for a score that other labels gave.
    if (!progress.data.sample.empty() && progress.data.validation != identity.validation)
      progress.top_fitness = 0;
  }
  progress.data = identity;
  progress.training_images = std::ssize(data.training);
  if (progress.results.empty()) progress.results = results_header(setup.model());
  return progress;
}

Budget shared_budget(const Setup& setup, const StartingWeights& weights, Device& device,
                     ProcessGroup& group) {
  release_freed_memory();
  Budget budget =
      Budget::of(device, setup.config.memory_limit, static_cast<int>(group.machine_ranks().size()));
  // The process holds the starting weights now, but lets them go before it takes the plan's memory.
  if (device.is_host()) budget.base -= std::min(budget.base, weights.held_bytes(setup.model()));
  for (const std::string& packed : group.all_gather(Packer().put(budget).bytes)) {
    const auto theirs = Unpacker{packed}.take<Budget>();
    budget.limit = std::min(budget.limit, theirs.limit);
    budget.base = std::max(budget.base, theirs.base);
  }
  return budget;
}

Job resolve_on_all_ranks(const Setup& setup, const RunData& data, const Budget& budget, Session& session,
                         const Callbacks& callbacks) {
  ProcessGroup& group = session.group();
  // Only rank 0 calls its callbacks, but all ranks must make the same plan.
  const size_t callback_bytes = std::stoull(group.broadcast(std::to_string(memory_needed_by(callbacks))));
  Job job = resolve(setup, DatasetStatistics::of(data.samples(), data.validation), session.device(), budget,
                    callback_bytes);
  // Ranks whose files differ only in what is `auto` have looked the same until now.
  group.require_same({{"the hyperparameters", job.hyperparameters.to_yaml()}});
  return job;
}

RunPlan plan_training(const Job& job, const Budget& available, Session& session, const StoppedRun* stopped,
                      StoredPlan& stored) {
  Device& device = session.device();
  ProcessGroup& group = session.group();
  const StoredPlan before = stored;
  stored = {.limit = available.limit,
            .base = available.base,
            .ranks = group.size(),
            .is_on_host = device.is_host()};
  if (stopped != nullptr) {
    const bool can_repeat_here = can_repeat_plan(*stopped, settings_record(job), stored);
    const bool can_all_repeat = group.all_reduce_max(can_repeat_here ? 0 : 1) == 0;
    if (can_all_repeat) stored = before;
  }
  RunPlan plan = plan_or_refuse(job.model(), job.workload, device, {stored.limit, stored.base});
  // The earlier budget may be larger than what is free now, and the image cache takes what the plan leaves.
  plan.limit = std::max(std::min(plan.limit, available.limit), plan.total_bytes());
  stored.total_bytes = plan.total_bytes();
  stored.micro_batches = plan.micro_batches();
  if (before.micro_batches > 0 && before.micro_batches != stored.micro_batches) {
    say("Warning: with this memory a batch runs in up to {} parts instead of {}, so the weights will differ "
        "from those of a run that was never stopped.",
        stored.micro_batches, before.micro_batches);
  }
  return plan;
}

std::optional<EarlierBest> find_earlier_best(const StoppedRun& stopped, const TrainingProgress& progress,
                                             const Job& job, const RunData& data, Session& session) {
  std::optional<EarlierBest> best = EarlierBest::find(stopped, progress.data.validation, job.metric_names());
  if (best && !best->scores) {
    best->scores = score_saved_weights(best->path, job, data, session).metrics.values;
    release_freed_memory();
  }
  return best;
}

EvalResult score_saved_weights(const fs::path& weights, const Job& job, const RunData& data,
                               Session& session) {
  const std::vector<int> ids = job.addition ? job.addition->dataset_ids() : std::vector<int>();
  return evaluate_weights({.weights = {weights},
                           .nms = job.nms(),
                           .model = {.nms_free = job.config.nms_free},
                           .precision = std::min(job.model().dtype(), DType::f32),
                           .memory_limit = job.config.memory_limit,
                           .family = job.config.scoring_family},
                          data.validation, job.model().file().classes, ids, session.device());
}

}  // namespace yoke
