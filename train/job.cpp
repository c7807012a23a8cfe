#include "train/job.h"

#include <algorithm>
#include <cmath>

#include "data/image_weights.h"
#include "engine/io/log.h"
#include "tasks/task.h"
#include "train/validation.h"

namespace yoke {
namespace {

/// On each rank.
constexpr int largest_automatic_batch = 1024;
/// A recipe that picks its optimiser takes AdamW for a run of up to this many steps, and MuSGD for a longer
/// one.
constexpr int64_t longest_adamw_run = 10000;

int samples_per_image(const Job& job) {
  return job.config.quad ? 4 : 1;
}

/// Everything but `training.max_boxes`. The splits must outlive it.
Workload workload_of_splits(const Job& job, const Split& training, const Split& validation,
                            size_t callback_bytes) {
  const TrainConfig& config = job.config;
  const Validator validator(job.model(), validation, job.validation_size(), config.batch_size, job.sharding,
                            job.protocol(), job.nms(), job.tile());
  Workload workload;
  workload.training.shapes = Sampler(training, job.sampling()).shapes();
  workload.validation = validator.pass();
  workload.lowest_confidence = validator.confidence();
  workload.sharding = job.sharding;
  const auto [width, height] = config.image_shape;
  workload.loss = {.hyperparameters = job.hyperparameters.head,
                   .image_size = width > 0 ? static_cast<int>(std::sqrt(width * height)) : config.image_size,
                   .gradient_gain = static_cast<double>(samples_per_image(job)),
                   .epochs = config.epochs,
                   .has_unlabelled = has_unlabelled(training) || has_unlabelled(validation)};
  workload.weight_decay = job.schedule(1).weight_decay();
  workload.optimizer = job.optimizer();
  workload.workers = job.workers;
  workload.host_memory = [validator, callback_bytes,
                          images =
                              ImageStore(training, config.image_size, false, task_of(job.model()).framing()),
                          batch_bytes = workload.largest_batch_bytes()](int workers) {
    return HostMemory{
        .held = callback_bytes + Loader::memory_needed(batch_bytes, workers, images.side(),
                                                       images.examples().stack_channels()),
        .transient = std::max(images.decoding_bytes(workers), validator.memory_needed(workers))};
  };
  return workload;
}

Workload real_workload(const Job& job, const DatasetStatistics& data, size_t callback_bytes) {
  const Split& training = *data.training;
  Workload workload = workload_of_splits(job, training, *data.validation, callback_bytes);
  std::vector<int64_t>& counts = workload.loss.class_counts;
  counts.resize(job.model().file().classes);
  for (const Example& example : training) {
    for (const Label& label : example.labels) ++counts.at(label.class_id);
  }
  Augmentation augmentation = job.augmentation();
  if (!has_polygons(training)) augmentation.copy_paste = augmentation.paste_in = 0;
  workload.training.max_boxes = [&training, augmentation, samples_each = samples_per_image(job),
                                 draws_with_replacement = job.config.image_weights](int images) {
    const int samples = samples_each * images;
    const int64_t boxes =
        draws_with_replacement ? samples * most_boxes(training, 1) : most_boxes(training, samples);
    return augmentation.most_boxes(boxes, samples);
  };
  return workload;
}

Workload synthetic_workload(const Job& job, const DatasetStatistics& data, size_t callback_bytes) {
  Example square{{}, 1, 1, {}};
  if (const ChannelRanges ranges = default_channel_ranges(job.model().file().input_channels); !ranges.empty())
    square.channel_ranges = std::make_shared<const ChannelRanges>(ranges);
  const auto squares = std::make_shared<const Split>(job.config.batch_size, square);
  const Split no_images;
  Workload workload =
      workload_of_splits(job, *squares, data.has_loader ? *squares : no_images, callback_bytes);
  const int64_t boxes = data.synthetic_boxes;
  workload.training.max_boxes = [boxes, augmentation = job.augmentation(),
                                 samples_each = samples_per_image(job)](int images) {
    return augmentation.most_boxes(boxes * samples_each * images, samples_each * images);
  };
  workload.validation.max_boxes = [boxes](int images) { return boxes * images; };
  if (data.has_loader) {
    // The estimate refers to the squares, so it keeps them alive.
    workload.host_memory = [squares, estimate = workload.host_memory](int workers) {
      return estimate(workers);
    };
  } else {
    workload.host_memory = [batch_bytes = workload.largest_batch_bytes()](int /*workers*/) {
      return HostMemory{.held = batch_bytes};
    };
  }
  return workload;
}

Workload workload_of(const Job& job, const DatasetStatistics& data, size_t callback_bytes) {
  return data.training != nullptr ? real_workload(job, data, callback_bytes)
                                  : synthetic_workload(job, data, callback_bytes);
}

/// The largest batch that every rank can run without micro-batches.
int automatic_batch_size(Job job, const DatasetStatistics& data, Backend& backend, const Budget& budget,
                         size_t callback_bytes) {
  const int ranks = job.sharding.ranks;
  int most = largest_automatic_batch * ranks;
  if (data.training != nullptr) most = std::min(most, static_cast<int>(data.training->size()));
  const auto workload_at = [&](int batch_size) {
    job.config.batch_size = batch_size;
    return workload_of(job, data, callback_bytes);
  };
  Budget share = budget;
  if (job.config.batch_memory_share < 1)
    share.limit = static_cast<size_t>(static_cast<double>(budget.limit) * job.config.batch_memory_share);
  const int largest_here = largest_batch(job.model(), workload_at, backend, share, most);
  // `agree` gives the ranks' maximum, and the minimum is wanted.
  const int largest_everywhere = -job.sharding.agree(-largest_here);
  const int size = std::max(largest_everywhere, ranks);
  return job.config.quad ? std::max(size / 4 * 4, static_cast<int>(round_up(ranks, 4))) : size;
}

/// Picks the optimiser as Ultralytics' recipe does, and fills in the hyperparameters that follow from it.
void pick_optimizer(Job& job, int64_t images) {
  Hyperparameters& values = job.hyperparameters;
  const int64_t steps =
      ceil_div(images, std::max(job.config.batch_size, job.config.nominal_batch_size)) * job.config.epochs;
  const bool is_short = steps <= longest_adamw_run;
  values.optimizer = is_short ? Optimizer::adamw : Optimizer::musgd;
  if (values.automatic.contains("lr0") && is_short) values.lr0 = 0.01 / (4 + job.model().file().classes);
  // Ultralytics starts both at 0.9, but its warm-up then takes MuSGD's momentum to the usual value.
  const bool has_warmup = values.warmup_epochs > 0 && job.config.epochs > 1;
  if (values.automatic.contains("momentum") && (is_short || !has_warmup)) values.momentum = 0.9;
  if (values.automatic.contains("warmup_bias_lr")) values.warmup_bias_lr = 0;
}

}  // namespace

Job resolve(const Setup& setup, const DatasetStatistics& data, Backend& backend, const Budget& budget,
            size_t callback_bytes) {
  Job job{setup};
  TrainConfig& config = job.config;
  const Recipe& recipe = job.recipe();
  if (config.batch_size < 0) {
    config.batch_size = automatic_batch_size(job, data, backend, budget, callback_bytes);
    say("The largest batch that fits is {}.", config.batch_size);
  }
  if (!config.close_mosaic)
    config.close_mosaic = config.epochs >= recipe.close_mosaic ? recipe.close_mosaic : 0;
  // The optimiser depends on the number of steps, and so comes after the batch size.
  if (!job.hyperparameters.optimizer && recipe.picks_optimizer && data.training != nullptr)
    pick_optimizer(job, std::ssize(*data.training));
  job.hyperparameters.optimizer = job.optimizer();
  job.workload = workload_of(job, data, callback_bytes);
  return job;
}

Sampling Job::sampling() const {
  return {.batch_size = config.batch_size,
          .image_size = config.image_size,
          .size_step = model().size_step(),
          .sizes = training_sizes,
          .rectangular = config.rectangular,
          .seed = config.seed,
          .width = config.image_shape.first,
          .height = config.image_shape.second,
          .quad = config.quad};
}

Augmentation Job::augmentation() const {
  Augmentation augmentation = task_of(model()).augmentation(hyperparameters.augmentation(recipe()));
  // A mosaic has no proportions of its own to batch by.
  if (config.rectangular) augmentation.mosaic = augmentation.mixup = augmentation.cutmix = 0;
  return augmentation;
}

Augmentation Job::augmentation_in(int epoch) const {
  const bool has_mosaic = epoch < config.epochs - config.close_mosaic.value();
  return has_mosaic ? augmentation() : augmentation().without_mosaic();
}

std::vector<int> Job::draws(const Split& training, const std::vector<double>& class_aps, int epoch) const {
  if (!config.image_weights) return {};
  return draw_by_image_weights(training, class_aps, config.seed, epoch);
}

Schedule Job::schedule(int batches_per_epoch) const {
  const bool is_adam =
      optimizer() != Optimizer::sgd && optimizer() != Optimizer::musgd && optimizer() != Optimizer::rmsprop;
  return {hyperparameters,
          recipe(),
          {.epochs = config.epochs,
           .batches_per_epoch = batches_per_epoch,
           .batch_size = config.batch_size,
           .nominal_batch_size = config.nominal_batch_size,
           .is_cosine = config.cosine_schedule,
           .warms_momentum = !is_adam}};
}

std::string Job::describe_optimizer() const {
  return fmt::format("{} at a rate of {:.3g}, with momentum {:.3g}", name_of(optimizer()),
                     hyperparameters.lr0, hyperparameters.momentum);
}

}  // namespace yoke
