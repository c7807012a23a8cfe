#include "train/trainer.h"

#include "data/dataset_file.h"
#include "engine/host_memory.h"
#include "train/callback_list.h"
#include "train/run_start.h"
#include "train/settings_record.h"
#include "train/training_loop.h"

namespace yoke {
namespace {

/// Null if the run needs a new folder, which is made only when nothing can be refused any more.
std::unique_ptr<TrainingFolder> folder_to_go_on_in(const PreparedRun& run) {
  if (!run.stopped || run.stopped->is_sent_elsewhere_by(run.config)) return nullptr;
  return TrainingFolder::reopen(*run.stopped);
}

LoadedSetup load_setup_of(const PreparedRun& run, const DatasetFile& dataset, Session& session) {
  TrainConfig config = run.config;
  // A stored precision gives way on a device that lacks it.
  const bool is_precision_stored = run.stopped && config.precision && !config.given.contains("precision");
  if (is_precision_stored && !session.device().computes_in(*config.precision)) config.precision.reset();
  const size_t classes = run.stopped ? run.stopped->names.size() : dataset.names().size();
  return load_setup(std::move(config), static_cast<int>(classes), session.device(),
                    sharding_over(session.group()), &dataset);
}

}  // namespace

TrainSummary train(const PreparedRun& run, Session& session, const Callbacks& callbacks) {
  const SessionScope scope(session.context());
  Device& device = session.device();
  ProcessGroup& group = session.group();
  const bool is_first_rank = group.rank() == 0;
  const StoppedRun* stopped = run.stopped ? &*run.stopped : nullptr;
  std::unique_ptr<TrainingFolder> folder = is_first_rank ? folder_to_go_on_in(run) : nullptr;

  const DatasetFile dataset(run.config.data, run.config.single_class);
  auto [setup, weights] = load_setup_of(run, dataset, session);
  group.require_same(comparable_settings(setup, weights.digest()));
  // A resumed run's checkpoint has now been checked. Its tensors are read again when there is a place for
  // each.
  if (stopped != nullptr) weights.release();
  const RunData data = RunData::read(dataset, setup, weights, group);
  group.require_same(data.identity());
  TrainingProgress progress = starting_progress(setup, data, stopped);
  if (setup.addition) setup.addition->settle_classes(setup.config, data.training);

  const Budget budget = shared_budget(setup, weights, device, group);
  const Job job = resolve_on_all_ranks(setup, data, budget, session, callbacks);
  RunPlan plan = plan_training(job, budget, session, stopped, progress.plan);
  std::optional<EarlierBest> earlier_best;
  if (stopped != nullptr && is_first_rank)
    earlier_best = find_earlier_best(*stopped, progress, job, data, session);

  CallbackList listeners(is_first_rank ? callbacks : Callbacks());
  TrainingOutcome outcome =
      run_training_loop({run, job, data, session, listeners, folder},
                        {std::move(plan), std::move(weights), std::move(progress), std::move(earlier_best)});
  outcome.summary.task = job.model().head().task();
  if (!is_first_rank) return outcome.summary;

  // The loop has freed its memory, so that scoring and the last report need no more than training did.
  release_freed_memory();
  if (!outcome.best) outcome.best = score_saved_weights(folder->path() / best_weights, job, data, session);
  listeners.on_end({outcome.summary, outcome.results, *outcome.best});
  return outcome.summary;
}

}  // namespace yoke
