#include "engine/io/log.h"
#include "report/callbacks.h"
#include "train/score_text.h"

namespace yoke {
namespace {

/// A line mentions waiting for the loader once that takes this much of the time.
constexpr double notable_waiting = 0.1;

class ConsoleCallback : public TrainCallback {
 public:
  explicit ConsoleCallback(bool has_pictures) : has_pictures_(has_pictures) {}

  void on_start(const StartEvent& event) override {
    const Job& job = event.job;
    epochs_ = job.config.epochs;
    planned_bytes_ = event.planned_bytes;
    is_trial_ = event.is_trial;
    const int ranks = job.sharding.ranks;
    say("{} {}.", is_trial_ ? "This generation uses" : "Using", job.describe_optimizer());
    say("Training {} ({} parameters) on {}{} in {}, in a planned {}. Results go to {}.",
        job.model().file().source.name, job.model().parameters(),
        ranks > 1 ? fmt::format("{} ranks like ", ranks) : "", event.device_name,
        name_of(job.model().dtype()), format_bytes(planned_bytes_), event.folder.path().string());
    bar_.reset();
  }

  void on_batch(const BatchEvent& event) override {
    if (!bar_) bar_.emplace();
    if (event.loss.empty()) return;
    double total = 0;
    for (const NamedLoss& term : event.loss) total += term.value;
    bar_->show(fmt::format("Epoch {}/{}", event.epoch, epochs_), event.batches_done, event.batches_per_epoch,
               fmt::format("loss {:.4f}  {}", total, describe(event.pace)));
  }

  void on_epoch(const EpochEvent& event) override {
    bar_.reset();
    std::string values;
    for (const NamedLoss& term : event.loss) values += fmt::format("{} {:.4f}  ", term.name, term.value);
    if (event.validation != nullptr) {
      for (const MetricValue& score : event.validation->metrics.values)
        values += fmt::format("{} {:.3f}  ", score.label, score.value);
    }
    say("Epoch {:>{}}/{}  {}{}", event.epoch, std::to_string(epochs_).size(), epochs_, values,
        describe(event.pace));
  }

  void on_end(const EndEvent& event) override {
    if (is_trial_) return;
    const fs::path& folder = event.summary.folder;
    say("Trained for {}. Best weights: {}", format_duration(event.summary.seconds),
        (folder / best_weights).string());
    const std::string pictures =
        fmt::format(" Predictions: {}. Report: {}", (folder / "predictions.jpg").string(),
                    (folder / "report.html").string());
    say("{}.{}", describe_main_scores(event.summary.best, 3), has_pictures_ ? pictures : "");
  }

  void on_generation(const GenerationEvent& event) override {
    const MetricValues& best = event.scores.at(event.best);
    const MetricValue& newest = leading_score(event.scores.back());
    say("Generation {}: {} {:.3f}. The best is generation {}, with {:.3f}.", event.scores.size(),
        newest.label, newest.value, event.best + 1, leading_score(best).value);
    if (!event.is_last) return;
    say("{}. To train with these settings: --hyp {}", describe_main_scores(best, 3),
        (event.folder.path() / "hyp_evolve.yaml").string());
  }

 private:
  std::string describe(const TrainingPace& pace) const {
    const std::string waiting = pace.waiting_fraction >= notable_waiting
                                    ? fmt::format(" (waiting for data {:.0f}%)", 100 * pace.waiting_fraction)
                                    : "";
    return fmt::format("{:.1f} img/s{}  {}  {} left", pace.images_per_second, waiting,
                       format_bytes(planned_bytes_), format_duration(pace.seconds_left));
  }

  bool has_pictures_, is_trial_ = false;
  int epochs_ = 0;
  size_t planned_bytes_ = 0;
  /// Each epoch has its own.
  std::optional<ProgressBar> bar_;
};

}  // namespace

std::shared_ptr<TrainCallback> console_callback(const TrainConfig& config) {
  return std::make_shared<ConsoleCallback>(!config.skips_plots);
}

}  // namespace yoke
