// Runs the planned programs of a training run on one device.
//
//   Runner runner(model, device, plan_run(model, workload, device, budget), initial_weights);
//   for (const Batch& batch : batches) {
//     const auto loss = runner.add_gradient(batch);  // returns at once on a GPU; loss() waits
//     runner.step(schedule.next().settings);
//   }
//
// runner_setup.cpp has the start-up, runner_state.cpp the loading and saving, and runner.cpp the steps.
#pragma once

#include <functional>
#include <map>
#include <numeric>
#include <optional>

#include "data/batch.h"
#include "engine/executor.h"
#include "tasks/task.h"
#include "train/recipe/schedule.h"
#include "train/step/run_plan.h"

namespace yoke {

/// In the order of `Head::loss_terms`.
using LossTerms = std::vector<double>;

inline double total_of(const LossTerms& terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

/// One image's predictions that pass the confidence threshold, as `Model::prediction_layout` lays them out.
struct CandidateRows {
  std::span<const float> values;
  /// Null where the values lie in a CPU's arena, and so last only until its next program runs.
  std::shared_ptr<const HostTensor> owner;
  Prototypes prototypes = {};
};

/// Holds a model's state on a device, and a program for every input shape of a plan. It takes all its memory
/// in the constructor. On a GPU, only `predict`, the losses' getters and the reading of state wait for the
/// device.
class Runner {
 public:
  /// `plan` must have been made for `device`. With `replay`, a GPU runs each program as one CUDA graph. If a
  /// GPU runs out of memory while it loads the programs, all ranks plan again with a smaller budget.
  Runner(const Model& model, Device& device, RunPlan plan, StateDict start, bool replay = true);

  /// The total of the plan that is in use, which may not be the one given.
  size_t planned_bytes() const { return planned_bytes_; }

  /// For `Task::prepare_targets`, on images of this size.
  TargetFormat target_format(const BatchShape& shape) const {
    return TargetFormat::of(model_.file(), model_.dtype(), shape, hyperparameters_);
  }
  /// The images that this rank must load, of a training batch that all ranks share.
  BatchRequest own_part(const BatchRequest& whole) const;
  /// Says which samples of which epoch this rank's next batch has. Dropout draws its masks from that.
  void identify_samples(uint64_t seed, int epoch, std::vector<int> samples) {
    samples_ = {seed, epoch, std::move(samples)};
  }
  /// Adds the batch's gradient to the accumulated gradient. Calling the result waits for the batch's loss.
  std::function<LossTerms()> add_gradient(const Batch& batch) {
    return add_gradient(batch, batch.shape, true);
  }
  /// Does the same for this rank's images of a batch of shape `whole`; the ranks' losses add up to the
  /// batch's. Set `all_reduces` for the last batch before a step, and only for that one.
  std::function<LossTerms()> add_gradient(const Batch& batch, const BatchShape& whole, bool all_reduces);
  /// Runs a batch as `add_gradient` does, and names the first node whose result is not finite. The name is
  /// empty if all results are finite.
  std::string find_non_finite(const Batch& batch, const BatchShape& whole);
  /// Gives every rank the mean of all ranks' running statistics. `step` does so too.
  void average_statistics();
  /// One optimiser step. It applies the accumulated gradient, clears it, and updates the EMA.
  void step(const StepSettings& settings);
  void discard_gradient();
  /// How many steps were dropped because their gradient was not finite.
  int64_t dropped_steps() const;
  /// What the gradient is multiplied by; 1 except in float16.
  double loss_scale() const;

  /// Runs the EMA weights, and returns the loss. `use` gets the candidates of each micro-batch's images.
  LossTerms predict(const Batch& batch,
                    const std::function<void(int first_image, std::vector<CandidateRows> images)>& use);

  struct Inspection {
    uint64_t digest = 0;
    bool is_finite = true;
  };
  Inspection inspect_weights() const;
  StateDict weights() const { return fetch_all(model_.layout().save(training().weights)); }
  StateDict gradient() const { return fetch_all(model_.layout().save(training().gradient)); }
  LazyTensors ema_weights() const { return model_.layout().save(ema_); }
  /// The trained weights and the optimiser's state. A runner that gets these and the EMA weights as its
  /// `start` goes on from here.
  LazyTensors training_state() const;
  /// Loads a `training_state` after the constructor, one tensor at a time, so that it is never in memory
  /// twice.
  void restore(const LazyTensors& saved);

  /// Has `run` launch the programs from now on, so that a profiler can go through them node by node.
  void intercept(std::function<void(const Program&)> run) { launch_ = std::move(run); }

 private:
  /// The buffers that a run needs only if it trains.
  struct Training {
    DeviceTensor weights, gradient, velocity, scaler;
    /// Only MuSGD has these.
    std::optional<DeviceTensor> rate_boosts = {};
    /// What a checkpoint puts before the names in one of the `moments`.
    const char* saved_prefix(size_t moment) const;
    /// The velocity's one or two buffers, each laid out as the gradient is.
    std::vector<DeviceTensor> moments() const;
  };
  struct MicroBatch {
    const Program* program;
    /// The same program, but it leaves the gradient on this rank.
    const Program* without_all_reduce;
    /// Its range among this rank's images. A rank that gets no image of it runs one blank image.
    int first, images;
    /// Its images on all ranks together.
    int all_images;
    /// What its loss counts for in the batch's loss.
    double loss_weight;
  };
  struct Samples {
    uint64_t seed = 0;
    int epoch = 0;
    std::vector<int> slots = {};
  };
  /// A batch's shape, and whether it is for training.
  using Key = std::pair<BatchShape, bool>;

  const Training& training() const;
  /// Replaces all programs by those of `plan`, from which it moves them.
  void add_programs(RunPlan& plan);
  void add_micro_batches(SizePlan& size, const Bindings& bound);
  void start_on_gpu(RunPlan plan, bool replay);
  /// Runs every program once, since a GPU takes memory for kernels and CUDA graphs at their first use.
  void warm_up(bool replay);
  /// Every rank calls this at the same point. If `work` runs out of memory on any of them, all of them throw.
  void on_all_ranks(const std::function<void()>& work) const;
  void load(const StateDict& start);
  /// Clears the optimiser's state, or loads it if `start` is from an unfinished run.
  void start_optimizer(const StateDict& start);
  void load_scaler(std::vector<double> scaler) const;
  /// The state that graphs find by name. Training reads the trained weights, and validation the EMA.
  Bindings bindings(bool for_training) const;
  /// Training and validation use one buffer of half weights. This refills it if it holds the other's.
  void prepare_half_weights(bool for_training);
  const std::vector<MicroBatch>& micro_batches(const BatchShape& shape, bool for_training) const;
  void upload(const Program& program, const MicroBatch& micro, const Batch& batch) const;
  void upload_settings(const StepSettings& settings) const;

  const Model& model_;
  BatchSharding sharding_;
  HeadSettings hyperparameters_;
  Samples samples_;
  /// A run that does not train has only these weights.
  DeviceTensor ema_;
  std::optional<DeviceTensor> half_weights_;
  std::optional<Training> training_;
  Executor executor_;
  const Program *update_ = nullptr, *average_statistics_ = nullptr;
  std::map<Key, std::vector<MicroBatch>> micro_batches_;
  /// The programs that fill the half weights: from the trained weights (true), or from the EMA.
  std::map<bool, const Program*> casts_;
  std::function<void(const Program&)> launch_ = &Program::run;
  /// Which of the two the half weights hold now; nothing if they are stale.
  std::optional<bool> half_weights_are_trained_;
  size_t planned_bytes_ = 0;
};

}  // namespace yoke
