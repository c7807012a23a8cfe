#include "train/trainer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "data/augment/samples.h"
#include "engine/host_memory.h"
#include "engine/io/console.h"
#include "engine/io/packing.h"
#include "report/reporter.h"
#include "train/loss_meter.h"
#include "train/results_table.h"
#include "train/run_start.h"
#include "train/settings.h"

namespace yoke {
namespace {

/// Updates in a row. Fewer can be a few bad batches, whose gradients are dropped.
constexpr int lasting_bad_losses = 8;
/// More, since float16 drops steps while it looks for its loss scale.
constexpr int lasting_bad_gradients = 32;

/// Saving and reporting take longer the more epochs there are to list. So while epochs are shorter than this,
/// they wait until the run has grown by a hundredth, which keeps its time linear.
constexpr double brief_epoch_seconds = 1;
constexpr int growth_between_saves = 100;

/// What a run writes with, all on rank 0. It outlives the trainer, so that drawing the last report takes no
/// memory beside that of training.
struct Output {
  std::unique_ptr<TrainingFolder> folder;
  std::optional<Reporter> reporter;
  /// Unless the best weights are from before the run was resumed.
  std::optional<EvalResult> best;
  std::string results;
};

void finish_report(Output& output, const TrainSummary& summary, const Job& job, const RunData& data,
                   Device& device) {
  release_freed_memory();
  if (!output.best) output.best = score_saved_weights(summary.folder / best_weights, job, data, device);
  output.reporter->finish(fmt::format("{}, trained for {} epochs. The scores are those of the best weights.",
                                      job.model().file().source.name, summary.epochs),
                          output.results, *output.best);
}

class Trainer {
 public:
  Trainer(const TrainOptions& options, Job& job, const RunData& data, Session& session,
          const ThreadPool& workers, RunPlan plan, RunStart start, Output& output)
      : options_(options),
        job_(job),
        data_(data),
        session_(session),
        device_(session.device()),
        group_(session.group()),
        output_(output),
        images_(data.training, job.options().image_size, false),
        sampler_(data.training, job.sampling()),
        schedule_(job.schedule(options.epochs, sampler_.batches_per_epoch(), job.options().batch_size)),
        validator_(job.model(), data.validation, job.validation_size(), job.options().batch_size,
                   plan.sharding),
        loader_(workers, plan.batch_bytes,
                device_.is_host() ? 1
                                  : Loader::prefetch_for(
                                        workers, std::max(1, plan.sharding.own(job.options().batch_size)))),
        spare_bytes_(plan.limit - plan.total_bytes()),
        runner_(
            job.model(), device_, std::move(plan),
            start.stopped != nullptr ? start.stopped->weights() : job.take_start(data.names, &data.training),
            options.replay),
        progress_(std::move(start.progress)),
        settings_(settings_record(options, job,
                                  start.stopped != nullptr ? start.stopped->settings.get() : nullptr)),
        earlier_best_(std::move(start.best)),
        saved_epochs_(progress_.epochs_done) {
    if (start.stopped != nullptr) runner_.restore(start.stopped->file.tensors);
    dropped_steps_ = runner_.dropped_steps();
    // An epoch is shorter if images have been lost.
    progress_.batches_done = std::min(progress_.batches_done, sampler_.batches_per_epoch());
    first_batch_ = batches_done();
    const size_t cached = cache_images({&images_, &validator_.images()}, job.options().image_caching,
                                       device_.is_host() ? spare_bytes_ : no_limit, group_);
    planned_bytes_ = runner_.planned_bytes() + (device_.is_host() ? cached : 0);
    for (int64_t batch = 0; batch < batches_done(); ++batch) last_settings_ = schedule_.next().settings;
  }

  TrainSummary run() {
    session_.begin_stoppable_work();
    if (group_.rank() == 0) prepare_folder();
    group_.barrier();
    clock_ = {};
    for (bool is_last = false; !is_last;) is_last = run_epoch();
    output_.results = progress_.results;
    return {folder_,
            progress_.epochs_done,
            best_,
            clock_.seconds(),
            static_cast<double>(trained_images_) / std::max(training_seconds_, 1e-9),
            planned_bytes_,
            peak_bytes(device_)};
  }

 private:
  void prepare_folder() {
    const bool goes_on_in_place = output_.folder != nullptr;
    if (!goes_on_in_place) {
      output_.folder = std::make_unique<TrainingFolder>(options_.location.create());
      output_.folder->begin_run();
    }
    TrainingFolder& folder = *output_.folder;
    folder_ = folder.path();
    progress_.run_id = folder.run_id();
    if (earlier_best_) keep_earlier_best(*std::exchange(earlier_best_, {}), goes_on_in_place);
    if (!exists(folder_ / "opt.yaml")) folder.save_text("opt.yaml", settings_yaml(settings_, job_, device_));
    folder.save_text("hyp.yaml", job_.hyperparameters().to_yaml());
    if (!options_.is_trial) {
      output_.reporter
          .emplace(folder, task_of(job_.model()), data_.names, data_.validation, !options_.skips_plots)
          .begin_training(data_.training, progress_.epochs_done);
    }
    say("{} {}.", options_.is_trial ? "This generation uses" : "Using", job_.describe_optimizer());
    say("Training {} ({} parameters) on {}{} in {}, in a planned {}. Results go to {}.",
        job_.model().file().source.name, job_.model().parameters(),
        group_.size() > 1 ? fmt::format("{} ranks like ", group_.size()) : "", device_.name(),
        name_of(job_.model().dtype()), format_bytes(planned_bytes_), folder_.string());
  }

  void keep_earlier_best(const EarlierBest& earlier, bool is_in_place) {
    best_ = earlier.score.value();
    const std::string note = score_note(best_, progress_.data.validation);
    if (is_in_place) return output_.folder->adopt(best_weights, note);
    output_.folder->save(
        best_weights,
        [&](const fs::path& file) { Safetensors::write(file, earlier.file.tensors, earlier.file.metadata); },
        note);
  }

  int64_t batches_done() const {
    return int64_t{progress_.epochs_done} * sampler_.batches_per_epoch() + progress_.batches_done;
  }

  std::string time_left() const {
    const int64_t left = int64_t{options_.epochs} * sampler_.batches_per_epoch() - batches_done();
    return format_duration(clock_.seconds() * static_cast<double>(left) /
                           static_cast<double>(std::max<int64_t>(batches_done() - first_batch_, 1))) +
           " left";
  }

  /// Empty unless the loader has held up a tenth of the epoch's `seconds` so far.
  std::string waiting_note(double seconds) const {
    const double share = loader_.seconds_waited() / seconds;
    return share >= 0.1 ? fmt::format(" (waiting for data {:.0f}%)", 100 * share) : "";
  }

  /// Returns whether it was the last.
  bool run_epoch() {
    const int epoch = progress_.epochs_done;
    const Stopwatch epoch_clock;
    const int64_t images_before = trained_images_;
    const JobOptions& job = job_.options();
    const TrainingSamples samples(
        images_,
        epoch < options_.epochs - job.close_mosaic.value() ? job_.augmentation()
                                                           : job_.augmentation().without_mosaic(),
        job.seed, epoch, job_.draws(data_.training, progress_.class_aps, epoch), sampler_.quads(epoch));
    const Loader::Render render = [&](int slot, cv::Mat& image) { return samples.render(slot, image); };
    const std::vector<BatchRequest> batches = sampler_.epoch(epoch);
    const bool is_interrupted = train_batches(batches, render);
    const double seconds = epoch_clock.seconds();
    training_seconds_ += seconds;
    const std::string waiting = waiting_note(seconds);

    const auto stop_if_bad = [&](bool is_certain) {
      stop_if_diverged(batches.at(progress_.batches_done - 1), render, is_certain);
    };
    if (count_dropped_steps() >= lasting_bad_gradients || bad_losses_ >= lasting_bad_losses)
      stop_if_bad(true);
    const bool is_finite = has_finite_weights();
    bool is_sound = is_finite;
    if (is_interrupted) save_and_stop(is_sound && bad_losses_ == 0);

    bool is_last = epoch + 1 == options_.epochs;
    std::optional<ValidationResult> validation;
    try {
      if (is_last || !options_.validate_last_only) validation = validate();
    } catch (const DatasetLost& error) {
      prepare_to_stop(error, false);
      save_and_stop(is_sound && bad_losses_ == 0);
    }
    is_sound &= validation ? std::isfinite(validation->loss[0] + validation->loss[1] + validation->loss[2])
                           : bad_losses_ == 0;
    const bool is_patience_over =
        validation && options_.patience > 0 && epoch + 1 - progress_.top_epochs >= options_.patience;
    is_last |= is_patience_over;
    // Finite weights whose validation overflows are still worth having, unless they would replace better
    // ones.
    if (is_last && !is_sound) stop_if_bad(!is_finite || (epoch > 0 && !options_.save_last_only));

    const LossTerms loss = LossMeter::mean(
        std::exchange(progress_.loss_sums, LossMeter::zero_sums(job_.model().head())), group_.size());
    progress_.epochs_done = epoch + 1;
    progress_.batches_done = 0;
    if (group_.rank() > 0) return is_last;
    const std::string row = results_row(epoch, loss, validation, last_settings_);
    progress_.results += row;
    if (output_.reporter) output_.reporter->log_epoch(results_header(job_.model().head()) + row);
    save_epoch(validation, is_sound, is_last);
    report(loss, validation, static_cast<double>(trained_images_ - images_before) / std::max(seconds, 1e-9),
           waiting);
    if (!is_sound && !is_last)
      say("Warning: this epoch was not saved, since its loss or weights are not finite.");
    if (is_patience_over)
      say("Stopping early: no better score since epoch {} (--patience).", progress_.top_epochs);
    return is_last;
  }

  /// Trains on what is left of an epoch, unless it is interrupted, which it returns, or diverges.
  bool train_batches(const std::vector<BatchRequest>& batches, const Loader::Render& render) {
    // As upstream does.
    runner_.discard_gradient();
    std::vector<BatchRequest> own;
    for (size_t index = progress_.batches_done; index < batches.size(); ++index)
      own.push_back(runner_.own_part(batches[index]));
    LossMeter meter(group_.rank() == 0 ? progress_.loss_sums : LossMeter::zero_sums(job_.model().head()));
    const std::string title = fmt::format("Epoch {}/{}", progress_.epochs_done + 1, options_.epochs);
    const int64_t images_before = trained_images_;
    const Stopwatch clock;
    ProgressBar bar;
    bool is_interrupted = false;
    bool has_gradient = false;
    const auto train_on = [&](const BatchRequest& /*request*/, const Batch& batch) {
      group_.pass_milestone();
      if (output_.reporter) output_.reporter->show_batch(batches_done(), batch);
      const BatchShape& whole = batches[progress_.batches_done++].shape;
      const Iteration iteration = schedule_.next();
      last_settings_ = iteration.settings;
      auto loss = runner_.add_gradient(batch, whole, iteration.steps);
      if (iteration.steps) runner_.step(iteration.settings);
      has_gradient = !iteration.steps;
      updates_ += iteration.steps ? 1 : 0;
      trained_images_ += int64_t{whole.images} * (job_.options().quad ? 4 : 1);
      meter.add(std::move(loss));
      // Only here is there no gradient to keep. The hosts meet while their devices are still at work.
      if (iteration.steps || progress_.batches_done == std::ssize(batches)) {
        const std::vector<double> votes = group_.all_reduce_sum(
            {session_.stop_requested() ? 1.0 : 0.0, meter.take_non_finite() ? 1.0 : 0.0});
        is_interrupted = votes[0] > 0;
        bad_losses_ = votes[1] > 0 ? bad_losses_ + 1 : 0;
      }
      if (meter.has_batches()) {
        const LossTerms mean = LossMeter::mean(meter.sums(), group_.size());
        bar.show(title, progress_.batches_done, sampler_.batches_per_epoch(),
                 fmt::format("loss {:.4f}  {:.1f} img/s{}  {}  {}", total_of(mean),
                             static_cast<double>(trained_images_ - images_before) / clock.seconds(),
                             waiting_note(clock.seconds()), format_bytes(planned_bytes_), time_left()));
      }
      return !is_interrupted && bad_losses_ < lasting_bad_losses;
    };
    try {
      loader_.for_each(own, render, train_on);
    } catch (const DatasetLost& error) {
      prepare_to_stop(error, has_gradient);
      is_interrupted = true;
    }
    meter.read(0);
    // A step has already done this. The mean of equal numbers rounds, so doing it twice would change them.
    if (has_gradient) runner_.average_statistics();
    device_.synchronize();
    progress_.loss_sums = group_.all_reduce_sum(meter.sums());
    if (group_.all_reduce_max(meter.take_non_finite() ? 1 : 0) > 0) bad_losses_ = std::max(bad_losses_, 1);
    return is_interrupted;
  }

  /// Returns how many have been dropped since an epoch last kept one.
  int64_t count_dropped_steps() {
    const int64_t dropped = runner_.dropped_steps() - dropped_steps_;
    dropped_steps_ += dropped;
    // In float16 that is how the loss scale is found.
    if (dropped > 0 && job_.model().dtype() != DType::f16 && bad_losses_ < lasting_bad_losses) {
      say("Warning: {} steps were dropped, since their gradients were not finite.", dropped);
    }
    return bad_gradients_ = dropped == std::exchange(updates_, 0) ? bad_gradients_ + dropped : 0;
  }

  bool has_finite_weights() {
    const Runner::Inspection weights = runner_.inspect_weights();
    const std::vector<std::string> digests = group_.all_gather(std::to_string(weights.digest));
    for (int rank = 1; rank < group_.size(); ++rank) {
      if (digests[rank] == digests[0]) continue;
      group_.end(
          {1, fmt::format("the weights of rank {} are no longer those of rank 0, so nothing more was saved; "
                          "its device may be faulty, or of another kind",
                          rank)});
    }
    return weights.is_finite;
  }

  /// Goes through the batch node by node, and ends the run if that shows a fault or one `is_certain`.
  void stop_if_diverged(const BatchRequest& whole, const Loader::Render& render, bool is_certain) {
    std::string place;
    loader_.for_each({runner_.own_part(whole)}, render,
                     [&](const BatchRequest& /*request*/, const Batch& batch) {
                       place = runner_.find_non_finite(batch, whole.shape);
                       return true;
                     });
    for (const std::string& theirs : group_.all_gather(std::exchange(place, {})))
      place = place.empty() ? theirs : place;
    if (place.empty() && !is_certain) return;
    if (options_.is_trial) throw Diverged();
    group_.end(
        {1,
         fmt::format("training has diverged in epoch {}: the loss or its gradient is no longer finite{}. Any "
                     "saved checkpoint is from before that. Lower lr0 in the hyperparameter file{}",
                     progress_.epochs_done + 1, place.empty() ? "" : ", first in " + place,
                     job_.model().dtype() == DType::f16 ? ", or try --precision fp32" : "")});
  }

  /// Returns if the run should be saved where it is, and otherwise ends it. One rank cannot save for the
  /// others. A checkpoint holds no gradient, so only the last epoch's gives the weights of a run that never
  /// stopped.
  void prepare_to_stop(const DatasetLost& error, bool has_gradient) {
    const bool has_checkpoint = progress_.epochs_done > 0 && !options_.save_last_only;
    ensure(group_.size() == 1 && !options_.is_trial && !(has_gradient && has_checkpoint),
           "{}. Restore them, and {}", error.what(),
           has_checkpoint || options_.is_trial ? "go on with yoke train --resume" : "start again");
    stop_reason_ = fmt::format("{}. Restore them. The run stopped", error.what());
  }

  [[noreturn]] void save_and_stop(bool is_sound) {
    if (options_.is_trial) {
      group_.end(
          {1, group_.broadcast(fmt::format(
                  "interrupted; the same command with --resume --name {} goes on after the last generation",
                  options_.location.project.filename().string()))});
    }
    std::string message =
        fmt::format("{} in epoch {} after batch {} of {}", stop_reason_, progress_.epochs_done + 1,
                    progress_.batches_done, sampler_.batches_per_epoch());
    if (is_sound && group_.rank() == 0) {
      output_.folder->save_text("results.csv", progress_.results);
      save_last(false);
    }
    message += is_sound ? fmt::format(", and saved. To go on: yoke train --resume {}",
                                      (folder_ / last_weights).string())
                        : ", and not saved, since the loss is not finite";
    group_.end({1, group_.broadcast(message)});
  }

  /// Every rank gets the loss and the scores that steer the run.
  ValidationResult validate() {
    ValidationResult result = validator_.run(runner_, loader_, &group_);
    Metrics& metrics = result.metrics;
    const std::string shared =
        group_.broadcast(Packer().put(result.loss).put(metrics.overall).put(metrics.classes).bytes);
    Unpacker unpacker{shared};
    result.loss = unpacker.take_list<double>();
    metrics.overall = unpacker.take<Score>();
    progress_.class_aps.clear();
    for (const Score& score : unpacker.take_list<Score>()) {
      progress_.class_aps.push_back(score.boxes > 0 ? score.ap : metrics.overall.ap);
    }
    if (metrics.overall.fitness() >= progress_.top_fitness) {
      progress_.top_fitness = metrics.overall.fitness();
      progress_.top_epochs = progress_.epochs_done + 1;
    }
    return result;
  }

  Checkpoint checkpoint() const {
    return {.definition = job_.model().file().portable_source(),
            .names = data_.names,
            .image_size = job_.validation_size(),
            .epochs = progress_.epochs_done,
            .pixel_range = data_.pixel_range()};
  }
  LazyTensors weights() const { return with_counters(runner_.ema_weights(), job_.model(), batches_done()); }

  void save_weights(const fs::path& name, const std::string& note = "") const {
    output_.folder->save(
        name, [&](const fs::path& file) { checkpoint().write(file, weights()); }, note);
  }

  void save_last(bool is_final) const {
    Checkpoint checkpoint = this->checkpoint();
    LazyTensors tensors = weights();
    if (!is_final) {
      checkpoint.run = describe_run(settings_, progress_);
      tensors.merge(runner_.training_state());
    }
    output_.folder->save(last_weights, [&](const fs::path& file) { checkpoint.write(file, tensors); });
  }

  /// The last checkpoint goes last, so that after a kill the resumed run writes again whatever is missing.
  void save_epoch(const std::optional<ValidationResult>& validation, bool is_sound, bool is_last) {
    const int epochs = progress_.epochs_done;
    const bool saves = is_last || (is_sound && !options_.save_last_only);
    if (saves && validation && validation->metrics.overall.fitness() >= best_.fitness()) {
      best_ = validation->metrics.overall;
      save_weights(best_weights, score_note(best_, progress_.data.validation));
      output_.best = *validation;
    }
    if (is_sound && options_.save_period > 0 && epochs % options_.save_period == 0)
      save_weights(fmt::format("weights/epoch{}.safetensors", epochs));
    if (!is_last && since_saved_.seconds() < brief_epoch_seconds &&
        epochs - saved_epochs_ < epochs / growth_between_saves) {
      return;
    }
    // Until the run ends, its last checkpoint holds the table too.
    using enum OutputFolder::Survives;
    output_.folder->save_text("results.csv", progress_.results, is_last ? power_cut : kill);
    if (saves) save_last(is_last);
    if (output_.reporter) {
      output_.reporter->refresh_page(
          fmt::format("{}, after epoch {} of {}.", job_.model().file().source.name, epochs, options_.epochs),
          progress_.results, validation);
    }
    saved_epochs_ = epochs;
    since_saved_ = {};
  }

  void report(const LossTerms& loss, const std::optional<ValidationResult>& validation, double speed,
              const std::string& waiting) const {
    std::string scores;
    if (validation) {
      const Score& score = validation->metrics.overall;
      scores = fmt::format("P {:.3f}  R {:.3f}  mAP50 {:.3f}  mAP50-95 {:.3f}  ", score.precision,
                           score.recall, score.ap50, score.ap);
    }
    std::string losses;
    for (size_t i = 0; const LossTerm& term : job_.model().head().loss_terms())
      losses += fmt::format("{} {:.4f}  ", term.name, loss.at(i++));
    say("Epoch {:>{}}/{}  {}{}{:.1f} img/s{}  {}  {}", progress_.epochs_done,
        std::to_string(options_.epochs).size(), options_.epochs, losses, scores, speed, waiting,
        format_bytes(planned_bytes_), time_left());
  }

  const TrainOptions& options_;
  const Job& job_;
  const RunData& data_;
  Session& session_;
  Device& device_;
  ProcessGroup& group_;
  Output& output_;
  ImageStore images_;
  Sampler sampler_;
  Schedule schedule_;
  Validator validator_;
  Loader loader_;
  size_t planned_bytes_ = 0, spare_bytes_;
  Runner runner_;
  Progress progress_;
  nlohmann::json settings_;
  std::optional<EarlierBest> earlier_best_;
  /// Of the best weights that were saved.
  Score best_;
  int saved_epochs_;
  Stopwatch since_saved_;
  int64_t first_batch_ = 0;
  int64_t dropped_steps_ = 0, updates_ = 0, bad_gradients_ = 0;
  int bad_losses_ = 0;
  std::string stop_reason_ = "interrupted";
  int64_t trained_images_ = 0;
  double training_seconds_ = 0;
  fs::path folder_;
  Stopwatch clock_;
  StepSettings last_settings_;
};

}  // namespace

TrainSummary train(TrainOptions options, Session& session, const StoppedRun* stopped) {
  Device& device = session.device();
  ProcessGroup& group = session.group();
  Output output;
  if (stopped != nullptr && group.rank() == 0 && !names_another_folder(options, *stopped))
    output.folder = TrainingFolder::reopen(*stopped);
  // A stored precision gives way on a device that lacks it.
  if (std::optional<DType>& precision = options.job.precision; stopped != nullptr &&
                                                               !options.given.contains("--precision") &&
                                                               precision && !device.computes_in(*precision)) {
    precision.reset();
  }
  const DatasetFile dataset(options.data, options.job.single_class);
  const size_t classes = stopped != nullptr ? stopped->names.size() : dataset.names().size();
  Job job(options.job, static_cast<int>(classes), device);
  group.require_same(comparable_settings(options, job));
  // The checkpoint has now been checked. Its tensors are read again when there is a place for each.
  if (stopped != nullptr) job.take_start();
  const RunData data = RunData::read(dataset, job, group);
  group.require_same(data.identity());

  RunStart start(options, job, data, stopped);
  RunPlan plan = start.plan(options, job, data, device, group);
  start.find_best(job, data, device, group);
  const ThreadPool workers(std::clamp(core_count() / group.core_sharers(), 1, plan.workers));
  TrainSummary summary =
      Trainer(options, job, data, session, workers, std::move(plan), std::move(start), output).run();
  if (output.reporter) finish_report(output, summary, job, data, device);
  return summary;
}

}  // namespace yoke
