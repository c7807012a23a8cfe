// A training command, as far as that decides its memory. `train`, `plan` and `bench` all start from it.
#pragma once

#include <optional>

#include "data/sampler.h"
#include "graph/weights/checkpoint.h"
#include "train/image_caching.h"
#include "train/recipe/hyperparameters.h"
#include "train/recipe/schedule.h"
#include "train/step/run_plan.h"

namespace yoke {

struct JobOptions {
  /// A path or a built-in name, and a path; one of the two may be empty.
  std::string model, weights;
  /// By default, told from the model file.
  const Dialect* dialect = nullptr;
  /// The layers that are not trained; one number stands for that many from the first.
  std::vector<int> frozen;
  /// By default the hyperparameter file's; else SGD, or what the dialect picks.
  std::optional<Optimizer> optimizer;
  std::optional<bool> cosine_schedule;
  bool keeps_priors = false;
  /// Whether `weights` is taken whole, with its optimiser's state, instead of as a start for fine-tuning.
  bool continues = false;
  std::optional<NamedText> hyperparameters;
  /// By default, the back end's fastest.
  std::optional<DType> precision;
  std::optional<double> label_smoothing;
  /// -1 for the largest that fits.
  int batch_size = 16;
  /// The longer side.
  int image_size = 640;
  /// The width and height of samples that are not square, or zeros.
  std::pair<int, int> image_shape{};
  /// By default, `image_size`.
  std::optional<int> validation_size;
  /// The smallest and largest size: in pixels, or if at most 4, as multiples of `image_size`.
  std::optional<std::pair<double, double>> multi_scale;
  bool rectangular = false;
  bool image_weights = false;
  bool quad = false, single_class = false;
  /// How many of the last epochs go without mosaic.
  std::optional<int> close_mosaic;
  ImageCaching image_caching = ImageCaching::automatic;
  /// Of the batch, whose size is that of all ranks together.
  BatchSharding sharding;
  uint64_t seed = 0;
  /// Negative for the default: every core beside a GPU, and at most 8 where the cores also train.
  int workers = -1;
  std::optional<size_t> memory_limit;
};

class Job {
 public:
  /// `classes`, if given, replaces the model's own count.
  Job(JobOptions options, std::optional<int> classes, Backend& backend);

  /// With the sizes made usable and, after `settle_batch_size`, the batch size settled.
  const JobOptions& options() const { return options_; }
  int validation_size() const { return options_.validation_size.value_or(options_.image_size); }
  const Model& model() const { return model_; }
  const Hyperparameters& hyperparameters() const { return hyperparameters_; }
  Augmentation augmentation() const;
  Sampling sampling() const { return sampling_for(options_.batch_size); }
  /// The example in each slot of an epoch; empty if each has its own.
  std::vector<int> draws(const Split& training, const std::vector<double>& class_aps, int epoch) const;

  /// How the starting weights read 16-bit images.
  const std::optional<PixelRange>& start_pixel_range() const { return start_pixel_range_; }
  /// What `take_start` frees of the checkpoint that is held until then, up to the size of the model's own
  /// weights.
  size_t held_start_bytes() const;
  /// Tells the starting weights from any others.
  uint64_t start_digest() const;
  /// Fresh weights, with those of the checkpoint where it has them, fitted to the data's classes and boxes if
  /// those are given. Can be asked for once.
  StateDict take_start(const std::vector<std::string>& names = {}, const Split* training = nullptr);
  /// Settles what the dialect's recipe makes depend on the run's length. The batch size must be settled.
  void settle_recipe(int64_t images, int epochs);
  /// Before `settle_recipe`, the one of those it may pick that takes most memory.
  Optimizer optimizer() const;
  /// Such as "SGD at a rate of 0.01, with momentum 0.937".
  std::string describe_optimizer() const;
  Schedule schedule(int epochs, int batches_per_epoch, int batch_size) const;

  Workload workload(const Split& training, const Split& validation, int batch_size) const;
  /// For when no dataset is at hand: square images with `boxes` each.
  Workload synthetic_workload(int boxes, bool validates, int batch_size) const;
  /// Settles a batch size of -1, at no more than `most`, and returns the workload at the batch size.
  Workload settle_batch_size(const std::function<Workload(int batch_size)>& workload, int most,
                             Backend& backend, const Budget& budget);

 private:
  Sampling sampling_for(int batch_size) const;
  int samples_in(int images) const { return options_.quad ? 4 * images : images; }

  JobOptions options_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<PixelRange> start_pixel_range_ = checkpoint_ ? checkpoint_->pixel_range : std::nullopt;
  Model model_;
  Hyperparameters hyperparameters_;
  std::vector<int> sizes_;
};

}  // namespace yoke
