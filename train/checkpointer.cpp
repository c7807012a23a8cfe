#include "train/checkpointer.h"

#include <nlohmann/json.hpp>

namespace yoke {
namespace {

/// Storing the results takes longer the more epochs there are to list. So while epochs are shorter than this,
/// storing waits until the run has grown by a hundredth, which keeps the run's time linear in its epochs.
constexpr double brief_epoch_seconds = 1;
constexpr int growth_between_saves = 100;

}  // namespace

Checkpointer::Checkpointer(const Source& run, TrainingFolder& folder, CallbackList& callbacks)
    : run_(run), folder_(folder), callbacks_(callbacks), stored_epochs_(run.progress.epochs_done) {}

void Checkpointer::keep_earlier_best(const EarlierBest& earlier, bool is_in_place) {
  best_scores_ = earlier.scores.value();
  const std::string note = score_note(*best_scores_, run_.progress.data.validation);
  if (is_in_place) return folder_.adopt(best_weights, note);
  folder_.save(
      best_weights,
      [&](const fs::path& file) { Safetensors::write(file, earlier.file.tensors, earlier.file.metadata); },
      note);
}

// The last checkpoint is written last, so that after a kill the resumed run writes again whatever is missing.
bool Checkpointer::save_epoch(const ValidationResult* validation, bool is_sound, bool is_last) {
  const TrainConfig& config = run_.job.config;
  const int epochs = run_.progress.epochs_done;
  const bool saves_weights = is_last || (is_sound && !config.save_last_only);
  if (saves_weights && validation != nullptr) keep_if_best(*validation);
  if (is_sound && config.save_period > 0 && epochs % config.save_period == 0)
    save_weights(fmt::format("weights/epoch{}.safetensors", epochs), CheckpointEvent::Kind::periodic);
  if (!is_last && can_storing_wait()) return false;
  callbacks_.on_results({run_.progress.results, is_last});
  if (saves_weights) save_last(is_last);
  stored_epochs_ = epochs;
  since_stored_ = {};
  return true;
}

void Checkpointer::finish_early(const ValidationResult& validation) {
  if (best_epochs_ != run_.progress.epochs_done) keep_if_best(validation);
  callbacks_.on_results({run_.progress.results, true});
  save_last(true);
}

void Checkpointer::save_for_resume() {
  callbacks_.on_results({run_.progress.results, true});
  save_last(false);
}

void Checkpointer::keep_if_best(const ValidationResult& validation) {
  const MetricValues& scores = validation.metrics.values;
  const bool is_best = !best_scores_ || scores.fitness() >= best_scores_->fitness();
  if (!is_best) return;
  best_scores_ = scores;
  best_epochs_ = run_.progress.epochs_done;
  save_weights(best_weights, CheckpointEvent::Kind::best, score_note(scores, run_.progress.data.validation));
  best_result_ = validation;
}

bool Checkpointer::can_storing_wait() const {
  const int epochs = run_.progress.epochs_done;
  return since_stored_.seconds() < brief_epoch_seconds &&
         epochs - stored_epochs_ < epochs / growth_between_saves;
}

void Checkpointer::save_last(bool is_finished) {
  if (is_finished) return save_weights(last_weights, CheckpointEvent::Kind::last);
  Checkpoint checkpoint = header();
  checkpoint.run = describe_run(run_.settings, run_.progress);
  LazyTensors tensors = ema_weights();
  tensors.merge(run_.runner.training_state());
  folder_.save(last_weights, [&](const fs::path& file) { checkpoint.write(file, tensors); });
  callbacks_.on_checkpoint({folder_.path() / last_weights, CheckpointEvent::Kind::last, checkpoint.epochs});
}

void Checkpointer::save_weights(const fs::path& name, CheckpointEvent::Kind kind, const std::string& note) {
  folder_.save(
      name, [&](const fs::path& file) { header().write(file, ema_weights()); }, note);
  callbacks_.on_checkpoint({folder_.path() / name, kind, run_.progress.epochs_done});
}

Checkpoint Checkpointer::header() const {
  const Checkpoint trained{.definition = run_.job.model().file().portable_source(),
                           .names = run_.data.names,
                           .image_size = run_.job.validation_size(),
                           .epochs = run_.progress.epochs_done,
                           .pixel_range = run_.data.pixel_range(),
                           .tile = run_.job.tile(),
                           .channel_ranges = run_.data.channel_ranges()};
  return run_.job.addition ? run_.job.addition->around(trained) : trained;
}

LazyTensors Checkpointer::ema_weights() const {
  const LazyTensors trained = with_counters(run_.runner.ema_weights(), run_.job.model(),
                                            run_.progress.total_batches(run_.batches_per_epoch));
  return run_.job.addition ? run_.job.addition->around(trained) : trained;
}

}  // namespace yoke
