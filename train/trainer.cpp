#include "train/trainer.h"

#include <algorithm>
#include <cmath>

#include "data/samples.h"
#include "engine/host_memory.h"
#include "engine/io/console.h"
#include "train/interruption.h"
#include "train/loss_meter.h"
#include "train/ranks/packing.h"
#include "train/report/reporter.h"
#include "train/results_table.h"
#include "train/resume.h"
#include "train/run_data.h"
#include "train/score/scoring.h"

namespace yoke {
namespace {

/// Updates in a row. Fewer can be a few bad batches, whose gradients are dropped.
constexpr int lasting_bad_losses = 8;
/// More, since float16 drops steps while it looks for its loss scale.
constexpr int lasting_bad_gradients = 32;

/// What the last report needs. It outlives the trainer, so that drawing takes no memory beside that of
/// training.
struct Reporting {
  /// Only on rank 0.
  std::optional<Reporter> reporter;
  /// Unless the best weights are from before the run was resumed.
  std::optional<Findings> best;
  std::string results;
};

void finish_report(Reporting& reporting, const TrainSummary& summary, const Job& job, const RunData& data,
                   Device& device) {
  release_freed_memory();
  if (!reporting.best) {
    reporting.best = findings_of_weights({.weights = {summary.folder / best_weights},
                                          .precision = std::min(job.model().dtype(), DType::f32),
                                          .memory_limit = job.options().memory_limit},
                                         data.validation, device);
  }
  reporting.reporter->finish(
      fmt::format("{}, trained for {} epochs. The scores are those of the best weights.",
                  job.model().file().source.name, summary.epochs),
      reporting.results, *reporting.best);
}

class Trainer {
 public:
  Trainer(const TrainOptions& options, Job& job, const RunData& data, Device& device, Group& group,
          const ThreadPool& workers, RunPlan plan, Progress progress, Reporting& reporting)
      : options_(options),
        job_(job),
        data_(data),
        device_(device),
        group_(group),
        reporting_(reporting),
        images_(data.training, job.options().image_size, false),
        sampler_(data.training, job.sampling()),
        schedule_(job.schedule(options.epochs, sampler_.batches_per_epoch(), job.options().batch_size)),
        validator_(job.model(), data.validation, job.validation_size(), job.options().batch_size,
                   plan.division),
        loader_(workers, plan.batch_bytes,
                device.is_host() ? 1
                                 : Loader::prefetch_for(
                                       workers, std::max(1, plan.division.own(job.options().batch_size)))),
        spare_bytes_(plan.limit - plan.total_bytes()),
        runner_(job.model(), device, std::move(plan), job.take_start(data.names, &data.training),
                options.replay),
        progress_(std::move(progress)),
        first_batch_(batches_done()),
        dropped_steps_(runner_.dropped_steps()) {
    const size_t cached = cache_images({&images_, &validator_.images()}, job.options().image_caching,
                                       device.is_host() ? spare_bytes_ : no_limit, group);
    planned_bytes_ = runner_.planned_bytes() + (device.is_host() ? cached : 0);
    for (int64_t batch = 0; batch < batches_done(); ++batch) last_settings_ = schedule_.next().settings;
  }

  TrainSummary run() {
    catch_interruptions();
    if (group_.rank() == 0) prepare_folder();
    group_.barrier();
    clock_ = {};
    for (bool is_last = false; !is_last;) is_last = run_epoch();
    reporting_.results = progress_.results;
    return {folder_,
            progress_.epochs_done,
            progress_.best,
            clock_.seconds(),
            static_cast<double>(trained_images_) / std::max(training_seconds_, 1e-9),
            planned_bytes_,
            peak_bytes(device_)};
  }

 private:
  void prepare_folder() {
    folder_ = options_.location.create();
    create_directory(folder_ / "weights");
    remove_drafts(folder_);
    remove_drafts(folder_ / "weights");
    // A run may be resumed from a copy of its last checkpoint alone.
    if (!exists(folder_ / best_weights)) progress_.best = {};
    if (first_batch_ == 0) write_file(folder_ / "opt.yaml", settings_yaml(options_, job_, device_));
    write_file(folder_ / "hyp.yaml", job_.hyperparameters().to_yaml());
    if (!options_.is_trial) {
      reporting_.reporter.emplace(folder_, data_.names, data_.validation, !options_.skips_plots)
          .begin_training(data_.training, progress_.epochs_done);
    }
    say("Training {} ({} parameters) on {}{} in {}, in a planned {}. Results go to {}.",
        job_.model().file().source.name, job_.model().parameters(),
        group_.size() > 1 ? fmt::format("{} ranks like ", group_.size()) : "", device_.name(),
        name_of(job_.model().dtype()), format_bytes(planned_bytes_), folder_.string());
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
    if (is_last || !options_.validate_last_only) validation = validate();
    is_sound &= validation ? std::isfinite(validation->loss[0] + validation->loss[1] + validation->loss[2])
                           : bad_losses_ == 0;
    const bool is_patience_over =
        validation && options_.patience > 0 && epoch + 1 - progress_.top_epochs >= options_.patience;
    is_last |= is_patience_over;
    // Finite weights whose validation overflows are still worth having, unless they would replace better
    // ones.
    if (is_last && !is_sound) stop_if_bad(!is_finite || (epoch > 0 && !options_.save_last_only));

    const LossParts loss =
        LossMeter::mean(std::exchange(progress_.loss_sums, LossMeter::Sums(4)), group_.size());
    progress_.epochs_done = epoch + 1;
    progress_.batches_done = 0;
    if (group_.rank() > 0) return is_last;
    progress_.results += results_row(epoch, loss, validation, last_settings_);
    if (is_last || (is_sound && !options_.save_last_only)) save(validation, is_last);
    if (is_sound && options_.save_period > 0 && progress_.epochs_done % options_.save_period == 0) {
      checkpoint().write(folder_ / fmt::format("weights/epoch{}.safetensors", progress_.epochs_done),
                         weights());
    }
    write_results(validation);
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
    LossMeter meter(group_.rank() == 0 ? progress_.loss_sums : LossMeter::Sums(4));
    const std::string title = fmt::format("Epoch {}/{}", progress_.epochs_done + 1, options_.epochs);
    const int64_t images_before = trained_images_;
    const Stopwatch clock;
    ProgressBar bar;
    bool is_interrupted = false;
    loader_.for_each(own, render, [&](const BatchRequest& /*request*/, const Batch& batch) {
      group_.pass_milestone();
      if (reporting_.reporter) reporting_.reporter->show_batch(batches_done(), batch);
      const BatchShape& whole = batches[progress_.batches_done++].shape;
      const Iteration iteration = schedule_.next();
      last_settings_ = iteration.settings;
      auto loss = runner_.add_gradient(batch, whole, iteration.steps);
      if (iteration.steps) runner_.step(iteration.settings);
      updates_ += iteration.steps ? 1 : 0;
      trained_images_ += int64_t{whole.images} * (job_.options().quad ? 4 : 1);
      meter.add(std::move(loss));
      // Only here is there no gradient to keep. The hosts meet while their devices are still at work.
      if (iteration.steps || progress_.batches_done == std::ssize(batches)) {
        const std::vector<double> votes =
            group_.sum({was_interrupted() ? 1.0 : 0.0, meter.take_non_finite() ? 1.0 : 0.0});
        is_interrupted = votes[0] > 0;
        bad_losses_ = votes[1] > 0 ? bad_losses_ + 1 : 0;
      }
      if (meter.sums()[3] > 0) {
        const LossParts mean = LossMeter::mean(meter.sums(), group_.size());
        bar.show(title, progress_.batches_done, sampler_.batches_per_epoch(),
                 fmt::format("loss {:.4f}  {:.1f} img/s{}  {}  {}", mean[0] + mean[1] + mean[2],
                             static_cast<double>(trained_images_ - images_before) / clock.seconds(),
                             waiting_note(clock.seconds()), format_bytes(planned_bytes_), time_left()));
      }
      return !is_interrupted && bad_losses_ < lasting_bad_losses;
    });
    meter.read(0);
    runner_.average_statistics();
    device_.synchronize();
    progress_.loss_sums = group_.sum(meter.sums());
    if (group_.most(meter.take_non_finite() ? 1 : 0) > 0) bad_losses_ = std::max(bad_losses_, 1);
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

  [[noreturn]] void save_and_stop(bool is_sound) {
    if (options_.is_trial) {
      group_.end(
          {1, group_.broadcast(fmt::format(
                  "interrupted; the same command with --resume --name {} goes on after the last generation",
                  options_.location.project.filename().string()))});
    }
    std::string message =
        fmt::format("interrupted in epoch {} after batch {} of {}", progress_.epochs_done + 1,
                    progress_.batches_done, sampler_.batches_per_epoch());
    if (is_sound && group_.rank() == 0) save({}, false);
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
    result.loss = unpacker.take<LossParts>();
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
    return {job_.model().file().portable_source(), data_.names, job_.validation_size(),
            progress_.epochs_done};
  }
  LazyTensors weights() const {
    return with_counters(runner_.averaged_weights(), job_.model(), batches_done());
  }

  /// The last checkpoint goes last, so that it never speaks of a best one that was not written.
  void save(const std::optional<ValidationResult>& validation, bool is_final) {
    Checkpoint checkpoint = this->checkpoint();
    LazyTensors tensors = weights();
    if (validation && validation->metrics.overall.fitness() >= progress_.best.fitness()) {
      progress_.best = validation->metrics.overall;
      checkpoint.write(folder_ / best_weights, tensors);
      reporting_.best = *validation;
    }
    if (!is_final) {
      checkpoint.run = describe_run(options_, job_, progress_);
      tensors.merge(runner_.training_state());
    }
    checkpoint.write(folder_ / last_weights, tensors);
  }

  void write_results(const std::optional<ValidationResult>& validation) {
    write_file(folder_ / "results.csv", progress_.results);
    if (!reporting_.reporter) return;
    reporting_.reporter->end_epoch(fmt::format("{}, after epoch {} of {}.", job_.model().file().source.name,
                                               progress_.epochs_done, options_.epochs),
                                   progress_.results, validation);
  }

  void report(const LossParts& loss, const std::optional<ValidationResult>& validation, double speed,
              const std::string& waiting) const {
    std::string scores;
    if (validation) {
      const Score& score = validation->metrics.overall;
      scores = fmt::format("P {:.3f}  R {:.3f}  mAP50 {:.3f}  mAP50-95 {:.3f}  ", score.precision,
                           score.recall, score.ap50, score.ap);
    }
    say("Epoch {:>{}}/{}  box {:.4f}  {} {:.4f}  cls {:.4f}  {}{:.1f} img/s{}  {}  {}", progress_.epochs_done,
        std::to_string(options_.epochs).size(), options_.epochs, loss[0],
        job_.model().dialect().is_anchor_free ? "dfl" : "obj", loss[1], loss[2], scores, speed, waiting,
        format_bytes(planned_bytes_), time_left());
  }

  const TrainOptions& options_;
  const Job& job_;
  const RunData& data_;
  Device& device_;
  Group& group_;
  Reporting& reporting_;
  ImageStore images_;
  Sampler sampler_;
  Schedule schedule_;
  Validator validator_;
  Loader loader_;
  size_t planned_bytes_ = 0, spare_bytes_;
  Runner runner_;
  Progress progress_;
  int64_t first_batch_;
  int64_t dropped_steps_, updates_ = 0, bad_gradients_ = 0;
  int bad_losses_ = 0;
  int64_t trained_images_ = 0;
  double training_seconds_ = 0;
  fs::path folder_;
  Stopwatch clock_;
  StepSettings last_settings_;
};

}  // namespace

TrainSummary train(const TrainOptions& requested, Device& device, Group& group) {
  auto [options, progress] = requested.resume ? read_run(requested, device) : Resumed{requested, {}};
  const DatasetFile dataset(options.data, options.job.single_class);
  Job job(options.job, static_cast<int>(dataset.names().size()), device);
  group.require_same(comparable_settings(options, job));
  const ThreadPool workers(std::clamp(core_count() / group.core_sharers(), 1, job.options().workers));
  const RunData data = RunData::read(dataset, job, group);
  group.require_same(data.identity());
  const int64_t images_before = std::exchange(progress.training_images, std::ssize(data.training));
  require(!options.resume || images_before == progress.training_images,
          "--resume: the run had {} training images, but {} now has {}", images_before, options.data.string(),
          progress.training_images);

  require(progress.class_aps.empty() || progress.class_aps.size() == data.names.size(),
          "--resume: the run had {} classes, but {} now has {}", progress.class_aps.size(),
          options.data.string(), data.names.size());
  job.settle_recipe(std::ssize(data.training), options.epochs);
  if (progress.results.empty()) progress.results = results_header(job.model().dialect().is_anchor_free);
  const Budget budget =
      Budget::of(device, job.options().memory_limit, static_cast<int>(group.machine_ranks().size()));
  const auto work_at = [&](int batch_size) {
    return job.workload(data.training, data.validation, batch_size);
  };
  const Workload workload =
      job.settle_batch_size(work_at, static_cast<int>(data.training.size()), device, budget);
  RunPlan plan = plan_or_refuse(job.model(), workload, device, budget);
  Reporting reporting;
  TrainSummary summary =
      Trainer(options, job, data, device, group, workers, std::move(plan), std::move(progress), reporting)
          .run();
  if (reporting.reporter) finish_report(reporting, summary, job, data, device);
  return summary;
}

}  // namespace yoke
