#include "train/job.h"

#include <algorithm>
#include <cmath>

#include "data/image_weights.h"
#include "engine/io/console.h"
#include "engine/portable.h"
#include "report/reporter.h"
#include "train/start.h"
#include "train/step/self_check.h"
#include "train/validation.h"

namespace yoke {
namespace {

constexpr int largest_automatic_batch = 1024;
constexpr int default_cpu_workers = 8;
/// In steps.
constexpr int64_t longest_adamw_run = 10000;

std::vector<int> training_sizes(const JobOptions& options, int step) {
  if (!options.multi_scale) return {options.image_size};
  const auto [low, high] = *options.multi_scale;
  const double unit = high <= 4 ? options.image_size : 1;
  std::vector<int> sizes = sizes_between(low * unit, high * unit, step);
  require(!sizes.empty(), "--multi-scale: no multiple of {} lies between {} and {} pixels", step, low * unit,
          high * unit);
  return sizes;
}

}  // namespace

Job::Job(JobOptions options, std::optional<int> classes, Backend& backend)
    : options_(std::move(options)),
      checkpoint_(read_start(options_)),
      model_(choose_model(options_, checkpoint_, classes), choose_precision(options_.precision, backend)),
      hyperparameters_(chosen_hyperparameters(options_, model_.file())) {
  require(model_.layout().rows_through(Role::bias) > 0, "--freeze leaves nothing to train");
  if (options_.validation_size == options_.image_size) options_.validation_size.reset();
  if (options_.validation_size) options_.validation_size = usable_size(*options_.validation_size, model_);
  if (auto& [width, height] = options_.image_shape; width > 0) {
    require(!options_.rectangular, "--rect picks each batch's shape, so --img-size must be one number");
    width = usable_size(width, model_);
    height = usable_size(height, model_);
    options_.image_size = std::max(width, height);
  }
  options_.image_size = usable_size(options_.image_size, model_);
  require(!options_.quad || options_.batch_size < 0 || options_.batch_size % 4 == 0,
          "--quad makes one image of four, so --batch-size must be a multiple of 4, not {}",
          options_.batch_size);
  if (options_.workers < 0) options_.workers = backend.is_host() ? default_cpu_workers : core_count();
  options_.workers = std::clamp(options_.workers, 1, core_count());
  const int ranks = options_.sharding.ranks;
  require(options_.batch_size < 0 || options_.batch_size >= ranks,
          "--batch-size {} is the total over all ranks, so it must be at least their number, {}",
          options_.batch_size, ranks);
  if (options_.image_weights && std::exchange(options_.rectangular, false)) {
    say("Batches are square, since --image-weights overrides --rect.");
  }
  sizes_ = training_sizes(options_, model_.size_step());
}

Augmentation Job::augmentation() const {
  Augmentation augmentation = hyperparameters_.augmentation(recipe_of(model_.dialect()));
  // A mosaic has no proportions of its own to batch by.
  if (options_.rectangular) augmentation.mosaic = augmentation.mixup = 0;
  return task_of(model_).augmentation(augmentation);
}

size_t Job::held_start_bytes() const {
  if (!checkpoint_) return 0;
  size_t bytes = 0;
  for (const auto& [name, tensor] : checkpoint_->state) bytes += tensor.bytes().size();
  return std::min(bytes, model_.layout().state_type(DType::f32).bytes());
}

uint64_t Job::start_digest() const {
  uint64_t digest = 0;
  if (!checkpoint_) return digest;
  for (const auto& [name, tensor] : checkpoint_->state) digest = digest_of(tensor.bytes(), digest);
  return digest;
}

StateDict Job::take_start(const std::vector<std::string>& names, const Split* training) {
  if (options_.continues && checkpoint_) return std::move(checkpoint_->state);
  return starting_state(options_, model_, hyperparameters_, std::exchange(checkpoint_, {}), names, training);
}

std::vector<int> Job::draws(const Split& training, const std::vector<double>& class_aps, int epoch) const {
  return options_.image_weights ? draw_by_image_weights(training, class_aps, options_.seed, epoch)
                                : std::vector<int>();
}

Optimizer Job::optimizer() const {
  return hyperparameters_.optimizer.value_or(recipe_of(model_.dialect()).picks_optimizer ? Optimizer::adamw
                                                                                         : Optimizer::sgd);
}

void Job::settle_recipe(int64_t images, int epochs) {
  const Recipe& recipe = recipe_of(model_.dialect());
  if (!options_.close_mosaic) options_.close_mosaic = epochs >= recipe.close_mosaic ? recipe.close_mosaic : 0;
  Hyperparameters& h = hyperparameters_;
  if (!h.optimizer && recipe.picks_optimizer) {
    const bool is_short = ceil_div(images, std::max(options_.batch_size, 64)) * epochs <= longest_adamw_run;
    h.optimizer = is_short ? Optimizer::adamw : Optimizer::sgd;
    if (h.automatic.contains("lr0") && is_short) h.lr0 = 0.01 / (4 + model_.file().classes);
    if (h.automatic.contains("momentum")) h.momentum = 0.9;
    if (h.automatic.contains("warmup_bias_lr")) h.warmup_bias_lr = 0;
  }
  h.optimizer = optimizer();
}

std::string Job::describe_optimizer() const {
  return fmt::format("{} at a rate of {:.3g}, with momentum {:.3g}", name_of(optimizer()),
                     hyperparameters_.lr0, hyperparameters_.momentum);
}

Schedule Job::schedule(int epochs, int batches_per_epoch, int batch_size) const {
  const bool is_adam = optimizer() == Optimizer::adam || optimizer() == Optimizer::adamw;
  return {hyperparameters_,
          recipe_of(model_.dialect()),
          {.epochs = epochs,
           .batches_per_epoch = batches_per_epoch,
           .batch_size = batch_size,
           .is_cosine = options_.cosine_schedule,
           .warms_momentum = !is_adam}};
}

Sampling Job::sampling_for(int batch_size) const {
  return {batch_size,           options_.image_size, model_.size_step(),         sizes_,
          options_.rectangular, options_.seed,       options_.image_shape.first, options_.image_shape.second,
          options_.quad};
}

Workload Job::workload(const Split& training, const Split& validation, int batch_size) const {
  const Sampler sampler(training, sampling_for(batch_size));
  Workload workload;
  Augmentation used = augmentation();
  if (!has_polygons(training)) used.copy_paste = used.paste_in = 0;
  workload.training = {sampler.shapes(), [this, &training, used](int images) {
                         const int samples = samples_in(images);
                         return used.most_boxes(options_.image_weights ? samples * most_boxes(training, 1)
                                                                       : most_boxes(training, samples),
                                                samples);
                       }};
  workload.sharding = options_.sharding;
  const Validator validator(model_, validation, validation_size(), batch_size, options_.sharding);
  workload.validation = validator.pass();
  const auto [width, height] = options_.image_shape;
  workload.loss = {hyperparameters_.head,
                   width > 0 ? static_cast<int>(std::sqrt(width * height)) : options_.image_size};
  workload.loss.gradient_gain = samples_in(1);
  workload.weight_decay = schedule(1, 1, batch_size).weight_decay();
  workload.optimizer = optimizer();
  workload.workers = options_.workers;
  workload.host_memory = [validator, images = ImageStore(training, options_.image_size, false),
                          batch_bytes = workload.largest_batch_bytes()](int workers) {
    return HostMemory{
        .held = Reporter::memory_needed + Loader::memory_needed(batch_bytes, workers, images.side()),
        .transient = std::max(images.decoding_bytes(workers), validator.memory_needed(workers))};
  };
  return workload;
}

Workload Job::synthetic_workload(int boxes, bool validates, int batch_size) const {
  const Split batch(batch_size, Example{{}, 1, 1, {}});
  Workload imagined = workload(batch, validates ? batch : Split(), batch_size);
  // The imagined images do not outlive this call, so their memory is worked out now.
  imagined.host_memory = [memory = imagined.host_memory(imagined.workers)](int /*workers*/) {
    return memory;
  };
  imagined.training.max_boxes = [this, boxes](int images) {
    return augmentation().most_boxes(int64_t{boxes} * samples_in(images), samples_in(images));
  };
  imagined.validation.max_boxes = [boxes](int images) { return int64_t{boxes} * images; };
  return imagined;
}

Workload Job::settle_batch_size(const std::function<Workload(int batch_size)>& workload, int most,
                                Backend& backend, const Budget& budget) {
  if (options_.batch_size < 0) {
    const BatchSharding& sharding = options_.sharding;
    const int own = largest_batch(model_, workload, backend, budget,
                                  std::min(most, largest_automatic_batch * sharding.ranks));
    options_.batch_size = std::max(-sharding.agree(-own), sharding.ranks);
    if (options_.quad)
      options_.batch_size =
          std::max(options_.batch_size / 4 * 4, static_cast<int>(round_up(sharding.ranks, 4)));
    say("The largest batch that fits is {}.", options_.batch_size);
  }
  return workload(options_.batch_size);
}

}  // namespace yoke
