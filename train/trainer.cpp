#include "train/trainer.h"

#include <cmath>
#include <deque>

#include "data/samples.h"
#include "engine/host_memory.h"
#include "train/pictures.h"
#include "train/progress.h"
#include "train/resume.h"

namespace yoke {
namespace {

struct Data {
  std::vector<std::string> names;
  Split training, validation;
};

/// The mean loss of an epoch. Each batch's is read one batch late, so that a GPU always has work queued.
class LossMeter {
 public:
  void add(std::function<LossParts()> loss) {
    pending_.push_back(std::move(loss));
    read(1);
  }
  void read(size_t left_pending) {
    for (; pending_.size() > left_pending; pending_.pop_front()) {
      const LossParts loss = pending_.front()();
      ++batches_;
      for (size_t i = 0; i < loss.size(); ++i) mean_.at(i) += (loss.at(i) - mean_.at(i)) / batches_;
      ensure(std::isfinite(total()),
             "the loss is no longer finite, so training has diverged; the saved checkpoints are from before "
             "that. "
             "Lower lr0 in the hyperparameter file, or try --precision fp32");
    }
  }
  const LossParts& mean() const { return mean_; }
  double total() const { return mean_[0] + mean_[1] + mean_[2]; }

 private:
  std::deque<std::function<LossParts()>> pending_;
  LossParts mean_{};
  int batches_ = 0;
};

std::string settings_yaml(const TrainOptions& options, const Job& job, const Device& device) {
  const JobOptions& used = job.options();
  YAML::Emitter yaml;
  yaml << YAML::BeginMap;
  const auto put = [&](const char* key, const auto& value) {
    yaml << YAML::Key << key << YAML::Value << YAML::Flow << value;
  };
  put("cfg", used.model);
  put("weights", used.weights);
  put("hyp", used.hyperparameters ? used.hyperparameters->name : "");
  put("data", fs::absolute(options.data).lexically_normal().string());
  put("epochs", options.epochs);
  put("batch_size", used.batch_size);
  put("img_size", std::vector{used.image_size, job.validation_size()});
  put("training_sizes", job.sampling().sizes);
  put("rect", used.rectangular);
  put("seed", used.seed);
  put("precision", std::string(name_of(job.model().dtype())));
  put("device", device.name());
  yaml << YAML::EndMap << YAML::Newline;
  return yaml.c_str();
}

class Trainer {
 public:
  Trainer(const TrainOptions& options, Job& job, const Data& data, Device& device, const ThreadPool& workers,
          RunPlan plan, Progress progress)
      : options_(options),
        job_(job),
        data_(data),
        device_(device),
        free_before_(device.free_bytes()),
        images_(data.training, job.options().image_size, false),
        sampler_(data.training, job.sampling()),
        schedule_(job.hyperparameters(), job.model().dialect(),
                  {options.epochs, sampler_.batches_per_epoch(), job.options().batch_size}),
        validator_(job.model(), data.validation, job.validation_size(), job.options().batch_size),
        loader_(workers, plan.batch_bytes),
        planned_bytes_(plan.total_bytes()),
        spare_bytes_(plan.limit - plan.total_bytes()),
        runner_(job.model(), device, std::move(plan), job.take_start(), options.replay),
        progress_(std::move(progress)),
        first_epoch_(progress_.epochs_done),
        dropped_steps_(runner_.dropped_steps()) {
    cache_images(workers);
    for (int64_t batch = 0; batch < batches_done(); ++batch) schedule_.next();
  }

  TrainSummary run() {
    folder_ = options_.location.create();
    create_directory(folder_ / "weights");
    if (first_epoch_ == 0) write_file(folder_ / "opt.yaml", settings_yaml(options_, job_, device_));
    write_file(folder_ / "hyp.yaml", job_.hyperparameters().to_yaml());
    say("Training {} ({} parameters) on {} in {}, in a planned {}. Results go to {}.",
        job_.model().file().source.name, job_.model().parameters(), device_.name(),
        name_of(job_.model().dtype()), format_bytes(planned_bytes_), folder_.string());

    clock_ = {};
    double training_seconds = 0;
    for (int epoch = first_epoch_; epoch < options_.epochs; ++epoch) {
      const Stopwatch epoch_clock;
      const LossParts loss = train_epoch(epoch);
      const double seconds = epoch_clock.seconds();
      training_seconds += seconds;
      const bool is_last = epoch + 1 == options_.epochs;
      std::optional<ValidationResult> validation;
      if (is_last || !options_.validate_last_only) validation = validator_.run(runner_, loader_);
      progress_.epochs_done = epoch + 1;
      progress_.results += results_row(epoch, loss, validation, last_settings_);
      if (is_last || !options_.save_last_only) save(validation);
      write_file(folder_ / "results.csv", progress_.results);
      report(epoch, loss, validation, static_cast<double>(data_.training.size()) / seconds);
    }
    const double images = static_cast<double>(data_.training.size()) * (options_.epochs - first_epoch_);
    return {folder_,
            options_.epochs,
            progress_.best,
            clock_.seconds(),
            images / training_seconds,
            planned_bytes_,
            peak_bytes(device_, free_before_)};
  }

 private:
  /// Only where that takes a small part of what is left.
  void cache_images(const ThreadPool& workers) {
    size_t room = (device_.is_host() ? spare_bytes_ : available_host_bytes()) / 4;
    for (ImageStore* store : {&images_, &validator_.images()}) {
      const size_t bytes = store->cache_bytes();
      if (bytes > room) continue;
      store->cache(workers);
      room -= bytes;
      if (device_.is_host()) planned_bytes_ += bytes;
    }
  }

  std::string time_left(double epochs_done) const {
    return format_duration(clock_.seconds() * (options_.epochs - epochs_done) /
                           (epochs_done - first_epoch_)) +
           " left";
  }

  LossParts train_epoch(int epoch) {
    // As upstream does.
    runner_.discard_gradient();
    const TrainingSamples samples(images_, job_.augmentation(), job_.options().seed, epoch);
    const std::string title = fmt::format("Epoch {}/{}", epoch + 1, options_.epochs);
    const std::string memory = format_bytes(planned_bytes_);
    const int batches = sampler_.batches_per_epoch();
    const Stopwatch epoch_clock;
    ProgressBar bar;
    LossMeter meter;
    int done = 0;
    int images = 0;
    const auto render = [&](int example, cv::Mat& image) { return samples.render(example, image); };
    loader_.for_each(sampler_.epoch(epoch), render, [&](const BatchRequest& /*request*/, const Batch& batch) {
      const Iteration iteration = schedule_.next();
      last_settings_ = iteration.settings;
      auto loss = runner_.add_gradient(batch);
      if (iteration.steps) runner_.step(iteration.settings);
      meter.add(std::move(loss));
      images += batch.shape.images;
      if (++done == 1) return true;
      bar.show(title, done, batches,
               fmt::format("loss {:.4f}  {:.1f} img/s  {}  {}", meter.total(), images / epoch_clock.seconds(),
                           memory, time_left(epoch + static_cast<double>(done) / batches)));
      return true;
    });
    meter.read(0);
    return meter.mean();
  }

  int64_t batches_done() const { return int64_t{progress_.epochs_done} * sampler_.batches_per_epoch(); }

  /// The last checkpoint goes last, so that it never speaks of a best one that was not written.
  void save(const std::optional<ValidationResult>& validation) {
    Checkpoint checkpoint{job_.model().file().portable_source(), data_.names, job_.validation_size(),
                          progress_.epochs_done};
    LazyTensors tensors = with_counters(runner_.averaged_weights(), job_.model(), batches_done());
    if (validation && validation->metrics.overall.fitness() >= progress_.best.fitness()) {
      progress_.best = validation->metrics.overall;
      checkpoint.write(folder_ / "weights" / "best.safetensors", tensors);
      draw_predictions(folder_ / "predictions.jpg", data_.validation, validation->samples, data_.names);
    }
    if (progress_.epochs_done < options_.epochs) {
      checkpoint.run = describe_run(options_, job_, progress_);
      tensors.merge(runner_.training_state());
    }
    checkpoint.write(folder_ / "weights" / "last.safetensors", tensors);
  }

  void report(int epoch, const LossParts& loss, const std::optional<ValidationResult>& validation,
              double speed) {
    std::string scores;
    if (validation) {
      const Score& score = validation->metrics.overall;
      scores = fmt::format("P {:.3f}  R {:.3f}  mAP50 {:.3f}  mAP50-95 {:.3f}  ", score.precision,
                           score.recall, score.ap50, score.ap);
    }
    say("Epoch {:>{}}/{}  box {:.4f}  obj {:.4f}  cls {:.4f}  {}{:.1f} img/s  {}  {}", epoch + 1,
        std::to_string(options_.epochs).size(), options_.epochs, loss[0], loss[1], loss[2], scores, speed,
        format_bytes(planned_bytes_), time_left(epoch + 1));
    // In float16 that is how the loss scale is found.
    const int64_t dropped = runner_.dropped_steps() - dropped_steps_;
    dropped_steps_ += dropped;
    if (dropped > 0 && job_.model().dtype() != DType::f16) {
      say("Warning: {} steps were dropped, since their gradients were not finite.", dropped);
    }
  }

  const TrainOptions& options_;
  const Job& job_;
  const Data& data_;
  Device& device_;
  size_t free_before_;
  ImageStore images_;
  Sampler sampler_;
  Schedule schedule_;
  Validator validator_;
  Loader loader_;
  size_t planned_bytes_, spare_bytes_;
  Runner runner_;
  Progress progress_;
  int first_epoch_;
  int64_t dropped_steps_;

  fs::path folder_;
  Stopwatch clock_;
  StepSettings last_settings_;
};

}  // namespace

size_t peak_bytes(const Device& device, size_t free_before) {
  return device.is_host() ? peak_resident_bytes() : free_before - std::min(free_before, device.free_bytes());
}

TrainSummary train(const TrainOptions& requested, Device& device) {
  auto [options, progress] =
      requested.resume ? read_run(requested, device) : Resumed{requested, {0, 0, {}, results_header()}};
  const DatasetFile dataset(options.data);
  Job job(options.job, static_cast<int>(dataset.names().size()), device);
  const ThreadPool workers(job.options().workers);
  std::vector<std::string> warnings;
  const Data data{dataset.names(), scan_split(dataset, "train", workers, warnings),
                  scan_split(dataset, "val", workers, warnings)};
  say_warnings(warnings);
  say("Read {} training images with {} boxes, and {} validation images with {}.", data.training.size(),
      count_boxes(data.training), data.validation.size(), count_boxes(data.validation));
  const int64_t images_before = std::exchange(progress.training_images, std::ssize(data.training));
  require(!options.resume || images_before == progress.training_images,
          "--resume: the run had {} training images, but {} now has {}", images_before, options.data.string(),
          progress.training_images);

  const Budget budget = Budget::of(device, job.options().memory_limit);
  const auto work_at = [&](int batch_size) {
    return job.workload(data.training, data.validation, batch_size);
  };
  const Workload workload =
      job.settle_batch_size(work_at, static_cast<int>(data.training.size()), device, budget);
  RunPlan plan = plan_or_refuse(job.model(), workload, device, budget);
  return Trainer(options, job, data, device, workers, std::move(plan), std::move(progress)).run();
}

}  // namespace yoke
