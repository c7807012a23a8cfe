#pragma once

#include <functional>
#include <map>
#include <numeric>
#include <optional>

#include "data/batch.h"
#include "engine/executor.h"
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
};

/// A model's state on a device, with a program for every shape of a plan. All its memory is taken when it
/// is made. On a GPU, only `predict`, the late results and the reading of state wait for the device.
class Runner {
 public:
  /// `plan` must have been made for `device`. With `replay`, a GPU runs each program as one CUDA graph. If a
  /// GPU runs short while it loads the programs, all ranks plan again with less.
  Runner(const Model& model, Device& device, RunPlan plan, StateDict start, bool replay = true);

  /// Of the plan that is in use.
  size_t planned_bytes() const { return planned_bytes_; }

  /// What this rank must load of a training batch that all ranks share.
  BatchRequest own_part(const BatchRequest& whole) const;
  /// Adds the batch's gradient to the total. Calling the result waits for its loss.
  std::function<LossTerms()> add_gradient(const Batch& batch) {
    return add_gradient(batch, batch.shape, true);
  }
  /// The same for this rank's part of a batch of shape `whole`, and its part of the loss. Before a step, the
  /// total must be summed over the ranks, once: `sums` has that done during the backward pass.
  std::function<LossTerms()> add_gradient(const Batch& batch, const BatchShape& whole, bool sums);
  /// Runs a batch likewise, and names the first node with a result that is not finite; empty if none has.
  std::string find_non_finite(const Batch& batch, const BatchShape& whole);
  /// Makes all ranks' running moments the same. `step` does so too.
  void average_statistics();
  /// Applies the total gradient and clears it.
  void step(const StepSettings& settings);
  void discard_gradient();
  /// How many steps were dropped because their gradient was not finite.
  int64_t dropped_steps() const;
  /// What the gradient is multiplied by; 1 except in float16.
  double loss_scale() const;

  /// Runs the averaged weights. `use` gets the candidates of each micro-batch's images.
  LossTerms predict(const Batch& batch,
                    const std::function<void(int first_image, std::vector<CandidateRows> images)>& use);

  struct Inspection {
    uint64_t digest = 0;
    bool is_finite = true;
  };
  Inspection inspect_weights() const;
  StateDict weights() const { return fetch_all(model_.layout().save(training().weights)); }
  StateDict gradient() const { return fetch_all(model_.layout().save(training().gradient)); }
  LazyTensors averaged_weights() const { return model_.layout().save(average_); }
  /// With the averaged weights, all that a runner needs as its `start` to go on from here.
  LazyTensors training_state() const;
  /// Takes that state later instead, one tensor at a time, so that it is never in memory twice.
  void restore(const LazyTensors& saved);

  /// Has `run` start the programs from now on, so that a profiler can go through them node by node.
  void intercept(std::function<void(const Program&)> run) { start_ = std::move(run); }

 private:
  struct Training {
    DeviceTensor weights, gradient, velocity, scaler;
    /// The velocity's buffers, each laid out as the gradient is.
    std::vector<DeviceTensor> moments() const;
  };
  struct Part {
    /// The second leaves the gradient on this rank.
    const Program *program, *unsummed;
    /// This rank's images, a blank one included.
    int first, images;
    int all_images;
    /// What its loss counts for in the batch's.
    double share;
  };
  using Key = std::pair<BatchShape, bool>;

  const Training& training() const;
  /// Replaces all programs by those of `plan`, from which it moves them.
  void add_programs(RunPlan& plan);
  void add_parts(SizePlan& size, const Bindings& bound);
  void start_on_gpu(RunPlan plan, bool replay);
  /// A GPU takes memory for kernels and graphs at their first use. This makes that use now.
  void warm_up(bool replay);
  /// Every rank calls this at the same point. If `work` runs short on any of them, all throw RanShort.
  void together(const std::function<void()>& work) const;
  void load(const StateDict& start);
  /// Afresh, unless `start` holds the state of an unfinished run.
  void start_optimizer(const StateDict& start);
  void load_scaler(std::vector<double> scaler) const;
  Bindings bindings(bool for_training) const;
  /// Makes the 16-bit filters those of the trained or of the averaged weights.
  void choose_weights(bool for_training);
  const std::vector<Part>& parts(const BatchShape& shape, bool for_training) const;
  void upload(const Program& program, const Part& part, const Batch& batch) const;
  void upload_settings(const StepSettings& settings) const;

  const Model& model_;
  BatchSharding sharding_;
  DeviceTensor average_;
  std::optional<DeviceTensor> narrow_;
  std::optional<Training> training_;
  Executor executor_;
  const Program *update_ = nullptr, *averaging_ = nullptr;
  std::map<Key, std::vector<Part>> parts_;
  std::map<bool, const Program*> narrowings_;
  std::function<void(const Program&)> start_ = &Program::run;
  std::optional<bool> narrowed_for_training_;
  size_t planned_bytes_ = 0;
};

}  // namespace yoke
