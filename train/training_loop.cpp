#include "train/training_loop.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "data/augment/samples.h"
#include "engine/io/packing.h"
#include "train/checkpointer.h"
#include "train/divergence_guard.h"
#include "train/image_caching.h"
#include "train/loss_meter.h"
#include "train/results_table.h"
#include "train/settings_record.h"

namespace yoke {
namespace {

/// One pass over the training images.
struct EpochInProgress {
  /// Counted from 1.
  int number;
  TrainingSamples samples;
  /// Of all ranks together.
  std::vector<BatchRequest> batches;
  Stopwatch clock = {};
  int64_t images_trained = 0;
  /// Whether the gradient of some batches still waits for an optimiser step.
  bool has_pending_gradient = false;
  bool is_interrupted = false;

  Loader::Render renderer(const Task& task, const Runner& runner) const {
    return [this, &task, &runner](int slot, cv::Mat& image) {
      Instances labels = samples.render(slot, image);
      task.prepare_targets(labels, runner.target_format({1, image.rows, image.cols}));
      return labels;
    };
  }
};

class TrainingLoop {
 public:
  TrainingLoop(const LoopContext& context, LoopStart& start)
      : context_(context),
        job_(context.job),
        config_(job_.config),
        device_(context.session.device()),
        group_(context.session.group()),
        progress_(std::move(start.progress)),
        workers_(std::clamp(core_count() / group_.core_sharers(), 1, start.plan.workers)),
        images_(context.data.samples(), config_.image_size, false, task_of(job_.model()).framing()),
        sampler_(context.data.samples(), job_.sampling()),
        schedule_(job_.schedule(sampler_.batches_per_epoch())),
        validator_(job_.model(), context.data.validation, job_.validation_size(), config_.batch_size,
                   job_.sharding, job_.protocol(), job_.nms(), job_.tile()),
        loader_(workers_, start.plan.batch_bytes, batches_to_prefetch()),
        spare_bytes_(start.plan.limit - start.plan.total_bytes()),
        runner_(job_.model(), device_, std::move(start.plan), first_weights(std::move(start.weights)),
                config_.cuda_graphs) {
    const std::optional<StoppedRun>& stopped = context.run.stopped;
    if (stopped && !stopped->is_finished()) runner_.restore(stopped->file.tensors);
    guard_.emplace(runner_, job_.model().dtype(), group_);
    settings_ = settings_record(job_, stopped ? stopped->settings.get() : nullptr);
    const size_t cached_bytes = cache_images({&images_, &validator_.images()}, config_.image_caching,
                                             device_.is_host() ? spare_bytes_ : no_limit, group_);
    planned_bytes_ = runner_.planned_bytes() + (device_.is_host() ? cached_bytes : 0);
    // A resumed epoch is shorter than it was if images have been lost.
    progress_.batches_done = std::min(progress_.batches_done, sampler_.batches_per_epoch());
    first_batch_ = total_batches();
    for (int64_t batch = 0; batch < first_batch_; ++batch) step_settings_ = schedule_.next().settings;
  }

  TrainingOutcome run(std::optional<EarlierBest> earlier_best) {
    context_.session.begin_stoppable_work();
    if (group_.rank() == 0) begin_output(std::exchange(earlier_best, {}));
    group_.barrier();
    clock_ = {};
    if (progress_.epochs_done < config_.epochs) {
      for (bool is_over = false; !is_over;) is_over = run_epoch();
    } else {
      // --epochs has shortened the run to the epochs that it has done.
      const ValidationResult validation = validate(true);
      if (checkpointer_) checkpointer_->finish_early(validation);
    }
    if (!checkpointer_) return {};
    return {.summary = {.folder = context_.folder->path(),
                        .epochs = progress_.epochs_done,
                        .best = checkpointer_->best_scores().value(),
                        .loss = last_loss_,
                        .seconds = clock_.seconds(),
                        .images_per_second =
                            static_cast<double>(images_trained_) / std::max(training_seconds_, 1e-9),
                        .planned_bytes = planned_bytes_,
                        .peak_bytes = peak_bytes(device_)},
            .results = progress_.results,
            .best = checkpointer_->take_best_result()};
  }

 private:
  /// On a CPU, the loader and the network use the same cores, so loading further ahead gains nothing.
  int batches_to_prefetch() const {
    if (device_.is_host()) return 1;
    return Loader::prefetch_for(workers_, std::max(1, job_.sharding.own(config_.batch_size)));
  }

  StateDict first_weights(StartingWeights weights) const {
    if (context_.run.stopped) return context_.run.stopped->weights();
    return std::move(weights).into_state(job_, context_.data.names, &context_.data.samples());
  }

  /// On rank 0.
  void begin_output(const std::optional<EarlierBest>& earlier_best) {
    const bool goes_on_in_place = context_.folder != nullptr;
    if (!goes_on_in_place) {
      context_.folder = std::make_unique<TrainingFolder>(config_.location().create());
      context_.folder->begin_run();
    }
    TrainingFolder& folder = *context_.folder;
    progress_.run_id = folder.run_id();
    checkpointer_.emplace(Checkpointer::Source{job_, context_.data, runner_, progress_, settings_,
                                               sampler_.batches_per_epoch()},
                          folder, context_.callbacks);
    if (earlier_best) checkpointer_->keep_earlier_best(*earlier_best, goes_on_in_place);
    // A finished run is lengthened by the settings in opt.yaml, so those must be the latest.
    if (!exists(folder.path() / "opt.yaml") || have_settings_changed())
      folder.save_text("opt.yaml", settings_yaml(settings_, job_, device_.name()));
    folder.save_text("hyp.yaml", job_.hyperparameters.to_yaml());
    context_.callbacks.on_start({job_, context_.data, folder, device_.name(), planned_bytes_,
                                 progress_.epochs_done, context_.run.is_trial});
    if (const auto& stopped = context_.run.stopped; stopped && stopped->is_finished()) {
      say("The run had finished after {} epochs. It goes on to {} from its final weights, with a new "
          "optimiser.",
          progress_.epochs_done, config_.epochs);
    }
  }

  bool have_settings_changed() const {
    const std::optional<StoppedRun>& stopped = context_.run.stopped;
    return stopped && *stopped->settings != settings_;
  }

  /// Trains, validates, saves and reports one epoch. Returns whether the run is over.
  bool run_epoch() {
    const int index = progress_.epochs_done;
    EpochInProgress epoch{index + 1,
                          TrainingSamples(images_, job_.augmentation_in(index), config_.seed, index,
                                          job_.draws(context_.data.samples(), progress_.class_aps, index),
                                          sampler_.quads(index)),
                          sampler_.epoch(index)};
    train_batches(epoch);
    training_seconds_ += epoch.clock.seconds();
    TrainingPace pace = pace_of(epoch);

    guard_->finish_epoch();
    if (guard_->have_gradients_diverged() || guard_->have_losses_diverged()) end_if_diverged(epoch, true);
    const bool are_weights_finite = guard_->are_weights_finite();
    const bool can_be_resumed = are_weights_finite && guard_->was_last_loss_finite();
    if (epoch.is_interrupted) save_and_stop(can_be_resumed);

    const bool is_final_epoch = epoch.number == config_.epochs;
    std::optional<ValidationResult> validation;
    if (is_final_epoch || !config_.validate_last_only) validation = validate(can_be_resumed);
    if (validation) note_scores(validation->metrics, epoch.number);
    const bool is_sound =
        validation ? are_weights_finite && std::isfinite(total_of(validation->loss)) : can_be_resumed;
    const bool is_out_of_patience =
        validation && config_.patience > 0 && epoch.number - progress_.top_epochs >= config_.patience;
    const bool is_last = is_final_epoch || is_out_of_patience;
    if (is_last && !is_sound) {
      // Finite weights whose validation overflows are still worth having, unless they would replace better
      // ones.
      const bool has_earlier_weights = index > 0 && !config_.save_last_only;
      end_if_diverged(epoch, !are_weights_finite || has_earlier_weights);
    }

    close_epoch(validation ? &*validation : nullptr, pace, is_sound, is_last);
    if (is_out_of_patience)
      say("Stopping early: no better score since epoch {} (--patience).", progress_.top_epochs);
    return is_last || (is_sound && finish_if_asked(std::move(validation)));
  }

  /// Trains on what is left of the epoch, unless the run is interrupted or diverges first.
  void train_batches(EpochInProgress& epoch) {
    // Upstream drops the gradient that the previous epoch left without a step.
    runner_.discard_gradient();
    std::vector<BatchRequest> own_requests;
    for (size_t index = progress_.batches_done; index < epoch.batches.size(); ++index)
      own_requests.push_back(runner_.own_part(epoch.batches[index]));
    // The stored sums are those of all ranks, so only one rank may start from them.
    LossMeter meter(group_.rank() == 0 ? progress_.loss_sums : LossMeter::zero_sums(job_.model().head()));
    try {
      loader_.for_each(own_requests, epoch.renderer(task_of(job_.model()), runner_),
                       [&](const BatchRequest& request, const Batch& batch) {
                         runner_.identify_samples(config_.seed, epoch.number - 1, request.examples);
                         train_batch(epoch, batch, meter);
                         return !epoch.is_interrupted && !guard_->have_losses_diverged();
                       });
    } catch (const DatasetLost& error) {
      prepare_to_stop(error, epoch.has_pending_gradient);
      epoch.is_interrupted = true;
    }
    meter.read(0);
    // A step averages the ranks' batch-norm statistics. The mean of equal numbers rounds, so doing that again
    // would change them.
    if (epoch.has_pending_gradient) runner_.average_statistics();
    device_.synchronize();
    progress_.loss_sums = group_.all_reduce_sum(meter.sums());
    if (group_.all_reduce_max(meter.take_non_finite() ? 1 : 0) > 0) guard_->note_late_bad_loss();
  }

  /// `batch` is this rank's part of the epoch's next batch.
  void train_batch(EpochInProgress& epoch, const Batch& batch, LossMeter& meter) {
    group_.pass_milestone();
    const BatchShape& whole = epoch.batches[progress_.batches_done].shape;
    const Iteration iteration = schedule_.next();
    auto loss = runner_.add_gradient(batch, whole, iteration.steps);
    if (iteration.steps) {
      runner_.step(iteration.settings);
      guard_->note_step();
    }
    meter.add(std::move(loss));
    step_settings_ = iteration.settings;
    epoch.has_pending_gradient = !iteration.steps;
    ++progress_.batches_done;
    const int samples = whole.images * (config_.quad ? 4 : 1);
    epoch.images_trained += samples;
    images_trained_ += samples;

    std::vector<NamedLoss> mean_loss;
    if (meter.has_batches()) mean_loss = named(LossMeter::mean(meter.sums(), group_.size()));
    context_.callbacks.on_batch({batch, epoch.number, progress_.batches_done, sampler_.batches_per_epoch(),
                                 std::move(mean_loss), pace_of(epoch)});
    // Ranks vote on stopping only after an optimiser step or a whole epoch, so a checkpoint never holds a
    // partial gradient. The vote costs no time on GPUs, which are still at work while their hosts meet.
    if (iteration.steps || progress_.batches_done == std::ssize(epoch.batches)) {
      const bool wants_stop = context_.session.stop_requested() || context_.callbacks.has_failed();
      const std::vector<double> votes =
          group_.all_reduce_sum({wants_stop ? 1.0 : 0.0, meter.take_non_finite() ? 1.0 : 0.0});
      epoch.is_interrupted = votes[0] > 0;
      guard_->note_losses(votes[1] == 0);
    }
  }

  /// Every rank gets the loss and the scores, since they steer the run. If the validation images have gone,
  /// this stops the run, and saves it if it `can_be_resumed`.
  ValidationResult validate(bool can_be_resumed) {
    ValidationResult result;
    try {
      result = validator_.run(runner_, loader_, &group_);
    } catch (const DatasetLost& error) {
      prepare_to_stop(error, false);
      save_and_stop(can_be_resumed);
    }
    std::vector<double> scores;
    for (const MetricValue& score : result.metrics.values) scores.push_back(score.value);
    const std::string packed =
        group_.broadcast(Packer().put(result.loss).put(scores).put(result.metrics.class_aps()).bytes);
    Unpacker unpacker{packed};
    result.loss = unpacker.take_list<double>();
    scores = unpacker.take_list<double>();
    for (size_t i = 0; i < scores.size(); ++i) result.metrics.values.at(i).value = scores[i];
    progress_.class_aps = unpacker.take_list<double>();
    return result;
  }

  void note_scores(const Metrics& metrics, int epoch) {
    const double fitness = metrics.values.fitness();
    // A run that has found nothing yet has no score to wait for.
    const bool tie_counts = job_.protocol().tie_renews_patience || fitness == 0;
    const bool is_better = tie_counts ? fitness >= progress_.top_fitness : fitness > progress_.top_fitness;
    if (progress_.top_epochs == 0 || is_better) {
      progress_.top_fitness = fitness;
      progress_.top_epochs = epoch;
    }
  }

  /// Counts the epoch as done. Rank 0 also adds it to the results, saves it and tells the callbacks.
  void close_epoch(const ValidationResult* validation, TrainingPace pace, bool is_sound, bool is_last) {
    const LossTerms loss = LossMeter::mean(progress_.loss_sums, group_.size());
    last_loss_ = named(loss);
    std::ranges::fill(progress_.loss_sums, 0);
    progress_.batches_done = 0;
    const int index = progress_.epochs_done++;
    if (!checkpointer_) return;
    progress_.results += results_row(job_.model(), index, loss, validation, step_settings_);
    const bool is_stored = checkpointer_->save_epoch(validation, is_sound, is_last);
    pace.seconds_left = seconds_left();
    context_.callbacks.on_epoch(
        {progress_.epochs_done, last_loss_, validation, pace, progress_.results, is_stored});
    if (is_last) return;
    if (!is_sound) say("Warning: this epoch was not saved, since its loss or weights are not finite.");
    if (!context_.callbacks.has_failed()) return;
    const bool is_saved = is_stored && !config_.save_last_only;
    if (is_sound && !is_saved) checkpointer_->save_for_resume();
    context_.callbacks.rethrow_failure();
  }

  /// Makes the epoch that has just closed the last one, if a callback asks for that. Returns whether it did.
  bool finish_if_asked(std::optional<ValidationResult> validation) {
    if (group_.all_reduce_max(context_.callbacks.wants_stop() ? 1 : 0) == 0) return false;
    if (!validation) validation = validate(true);
    if (checkpointer_) checkpointer_->finish_early(*validation);
    say("Stopping early: a callback has asked for it.");
    return true;
  }

  /// Runs the epoch's latest batch again, node by node. Ends the run if that shows a value that is not
  /// finite, or in any case if divergence `is_certain`.
  void end_if_diverged(const EpochInProgress& epoch, bool is_certain) {
    const BatchRequest& whole = epoch.batches.at(progress_.batches_done - 1);
    std::string node;
    loader_.for_each({runner_.own_part(whole)}, epoch.renderer(task_of(job_.model()), runner_),
                     [&](const BatchRequest& /*request*/, const Batch& batch) {
                       node = guard_->first_bad_node(batch, whole.shape);
                       return true;
                     });
    if (node.empty() && !is_certain) return;
    if (context_.run.is_trial) throw Diverged();
    guard_->end_job(epoch.number, node);
  }

  /// For images that have gone during the run. Returns if the run should be saved where it is, and throws if
  /// it should not. One rank cannot save for the others. And a checkpoint holds no pending gradient, so in
  /// that case the previous epoch's checkpoint is the better one to resume from.
  void prepare_to_stop(const DatasetLost& error, bool has_pending_gradient) {
    const bool is_trial = context_.run.is_trial;
    const bool has_checkpoint = progress_.epochs_done > 0 && !config_.save_last_only;
    const bool should_save = group_.size() == 1 && !is_trial && !(has_pending_gradient && has_checkpoint);
    ensure(should_save, "{}. Restore them, and {}", error.what(),
           has_checkpoint || is_trial ? "go on with yoke train --resume" : "start again");
    stop_reason_ = fmt::format("{}. Restore them. The run stopped", error.what());
  }

  [[noreturn]] void save_and_stop(bool can_be_resumed) {
    const bool is_trial = context_.run.is_trial;
    std::string message =
        fmt::format("{} in epoch {} after batch {} of {}", stop_reason_, progress_.epochs_done + 1,
                    progress_.batches_done, sampler_.batches_per_epoch());
    if (is_trial) {
      message = fmt::format(
          "interrupted; the same command with --resume --name {} goes on after the last generation",
          config_.project.filename().string());
    } else if (!can_be_resumed) {
      message += ", and not saved, since the loss is not finite";
    } else if (checkpointer_) {
      checkpointer_->save_for_resume();
      message += fmt::format(", and saved. To go on: yoke train --resume {}",
                             (context_.folder->path() / last_weights).string());
    }
    context_.callbacks.rethrow_failure();
    group_.end({.message = group_.broadcast(message), .was_stopped = context_.session.stop_requested()});
  }

  int64_t total_batches() const { return progress_.total_batches(sampler_.batches_per_epoch()); }

  double seconds_left() const {
    const int64_t batches_left = int64_t{config_.epochs} * sampler_.batches_per_epoch() - total_batches();
    const int64_t batches_timed = std::max<int64_t>(total_batches() - first_batch_, 1);
    return clock_.seconds() * static_cast<double>(batches_left) / static_cast<double>(batches_timed);
  }

  TrainingPace pace_of(const EpochInProgress& epoch) const {
    const double seconds = std::max(epoch.clock.seconds(), 1e-9);
    return {.images_per_second = static_cast<double>(epoch.images_trained) / seconds,
            .waiting_fraction = loader_.seconds_waited() / seconds,
            .seconds_left = seconds_left()};
  }

  std::vector<NamedLoss> named(const LossTerms& values) const {
    std::vector<NamedLoss> losses;
    for (const LossTerm& term : job_.model().loss_terms())
      losses.push_back({term.name, values.at(losses.size())});
    return losses;
  }

  LoopContext context_;
  const Job& job_;
  const TrainConfig& config_;
  Device& device_;
  ProcessGroup& group_;
  TrainingProgress progress_;
  nlohmann::json settings_;

  ThreadPool workers_;
  ImageStore images_;
  Sampler sampler_;
  Schedule schedule_;
  Validator validator_;
  Loader loader_;
  /// What the plan leaves of the budget, which the image cache may use.
  size_t spare_bytes_;
  Runner runner_;
  /// It is made once the runner has its stored state.
  std::optional<DivergenceGuard> guard_;
  /// On rank 0.
  std::optional<Checkpointer> checkpointer_;

  /// Those of the latest batch, for results.csv.
  std::vector<NamedLoss> last_loss_;
  StepSettings step_settings_;
  std::string stop_reason_ = "interrupted";
  size_t planned_bytes_ = 0;
  /// These four measure only what this call has trained, and not what came before a resume.
  Stopwatch clock_;
  int64_t first_batch_ = 0, images_trained_ = 0;
  double training_seconds_ = 0;
};

}  // namespace

TrainingOutcome run_training_loop(const LoopContext& context, LoopStart start) {
  return TrainingLoop(context, start).run(std::move(start.earlier_best));
}

}  // namespace yoke
