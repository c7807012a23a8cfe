#include "train/job.h"

#include <algorithm>
#include <cmath>

#include "engine/portable.h"
#include "graph/shipped.h"
#include "train/progress.h"
#include "train/validation.h"

namespace yoke {
namespace {

constexpr int largest_automatic_batch = 1024;

std::optional<Checkpoint> read_start(const JobOptions& options) {
  require(!options.model.empty() || !options.weights.empty(),
          "give a model with --cfg, or a checkpoint with --weights");
  if (options.weights.empty()) return std::nullopt;
  return Checkpoint::read(options.weights);
}

ModelFile choose_model(const JobOptions& options, const std::optional<Checkpoint>& start,
                       std::optional<int> classes) {
  if (start && !classes) classes = static_cast<int>(start->names.size());
  return ModelFile(start && options.model.empty() ? start->definition : find_model_file(options.model),
                   classes);
}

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

DType choose_precision(std::optional<DType> requested, const Backend& backend) {
  const DType chosen = requested.value_or(backend.fastest_dtype());
  require(backend.computes_in(chosen),
          "--precision: {} cannot compute in that; leave the flag out, or use fp32", backend.name());
  return chosen;
}

int usable_size(int size, const Model& model) {
  const auto usable = static_cast<int>(round_up(size, model.size_step()));
  if (usable != size) {
    say("Using {} pixels, since this model takes multiples of {} and not {}.", usable, model.size_step(),
        size);
  }
  return usable;
}

Job::Job(JobOptions options, std::optional<int> classes, const Backend& backend)
    : options_(std::move(options)),
      checkpoint_(read_start(options_)),
      model_(choose_model(options_, checkpoint_, classes), choose_precision(options_.precision, backend)),
      hyperparameters_(model_.dialect()) {
  if (options_.hyperparameters) say_warnings(hyperparameters_.read(*options_.hyperparameters));
  hyperparameters_.label_smoothing = options_.label_smoothing.value_or(hyperparameters_.label_smoothing);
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
  options_.workers = std::clamp(options_.workers, 1, core_count());
  const int ranks = options_.division.ranks;
  require(options_.batch_size < 0 || options_.batch_size >= ranks,
          "--batch-size {} is the total over all ranks, so it must be at least their number, {}",
          options_.batch_size, ranks);
  if (options_.image_weights && std::exchange(options_.rectangular, false)) {
    say("Batches are square, since --image-weights overrides --rect.");
  }
  sizes_ = training_sizes(options_, model_.size_step());
}

Augmentation Job::augmentation() const {
  Augmentation augmentation = hyperparameters_.augmentation(model_.dialect());
  // A mosaic has no proportions of its own to batch by.
  if (options_.rectangular) augmentation.mosaic = 0;
  return augmentation;
}

uint64_t Job::start_digest() const {
  uint64_t digest = 0;
  if (!checkpoint_) return digest;
  for (const auto& [name, tensor] : checkpoint_->state) digest = digest_of(tensor.bytes(), digest);
  return digest;
}

StateDict Job::take_start() {
  if (options_.continues && checkpoint_) return std::move(checkpoint_->state);
  StateDict state = initial_state(model_.layout().entries(), options_.seed);
  if (!checkpoint_) return state;
  const std::vector<std::string> fresh = transfer_weights(*checkpoint_, state);
  checkpoint_.reset();
  say("Starting from {}{}", options_.weights,
      fresh.empty()
          ? "."
          : fmt::format(", except for {} tensors that it lacks, such as {}.", fresh.size(), fresh.front()));
  return state;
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
  if (!has_outlines(training)) used.copy_paste = used.paste_in = 0;
  workload.training = {sampler.shapes(), [this, &training, used](int images) {
                         const int samples = samples_in(images);
                         return used.most_boxes(options_.image_weights ? samples * most_boxes(training, 1)
                                                                       : most_boxes(training, samples),
                                                samples);
                       }};
  workload.division = options_.division;
  workload.validation =
      Validator(model_, validation, validation_size(), batch_size, {}, options_.division).pass();
  const auto [width, height] = options_.image_shape;
  workload.loss = hyperparameters_.loss(
      model_, width > 0 ? static_cast<int>(std::sqrt(width * height)) : options_.image_size);
  workload.loss.gain = samples_in(1);
  workload.weight_decay = Schedule(hyperparameters_, model_.dialect(), {1, 1, batch_size}).weight_decay();
  workload.loader_bytes =
      Loader::memory_needed(workload.largest_batch_bytes(), options_.workers, options_.image_size);
  return workload;
}

Workload Job::imagined_workload(int boxes, bool validates, int batch_size) const {
  const Split batch(batch_size, Example{{}, 1, 1, {}});
  Workload imagined = workload(batch, validates ? batch : Split(), batch_size);
  imagined.training.max_boxes = [this, boxes](int images) {
    return augmentation().most_boxes(int64_t{boxes} * samples_in(images), samples_in(images));
  };
  imagined.validation.max_boxes = [boxes](int images) { return int64_t{boxes} * images; };
  return imagined;
}

Workload Job::settle_batch_size(const std::function<Workload(int batch_size)>& workload, int most,
                                Backend& backend, const Budget& budget) {
  if (options_.batch_size < 0) {
    const Division& division = options_.division;
    const int own = largest_batch(model_, workload, backend, budget,
                                  std::min(most, largest_automatic_batch * division.ranks));
    options_.batch_size = std::max(-division.agree(-own), division.ranks);
    if (options_.quad)
      options_.batch_size =
          std::max(options_.batch_size / 4 * 4, static_cast<int>(round_up(division.ranks, 4)));
    say("The largest batch that fits is {}.", options_.batch_size);
  }
  return workload(options_.batch_size);
}

RunPlan plan_or_refuse(const Model& model, const Workload& workload, Backend& backend, const Budget& budget) {
  RunPlan plan = plan_run(model, workload, backend, budget);
  if (!plan.fits()) throw InputError(explain_shortage(plan, model, workload, backend, budget));
  if (plan.repeated_flops_fraction() > 0) {
    say("To fit {}, a step repeats up to {:.1f}% of its arithmetic. Results do not change.",
        format_bytes(plan.limit), 100 * plan.repeated_flops_fraction());
  }
  if (plan.micro_batches() > 1) {
    say("To fit {}, a batch runs as up to {} micro-batches. The effective batch is the same, but batch-norm "
        "statistics "
        "are now per micro-batch.",
        format_bytes(plan.limit), plan.micro_batches());
  }
  return plan;
}

}  // namespace yoke
