// Plans every input size of a run, within a memory budget, before anything is allocated.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/plan.h"
#include "graph/model.h"
#include "infer/budget.h"
#include "ops/optimizer/op.h"

namespace yoke {

/// How the ranks divide each training batch.
struct BatchSharding {
  int rank = 0, ranks = 1;
  bool synchronizes = false;
  /// The largest of all ranks' values, so that they split a batch alike. They must all ask together.
  std::function<int(int)> agree = std::identity();

  /// Shares differ by at most one image, and the first ranks have the larger ones.
  int own(int images) const { return (images + ranks - 1 - rank) / ranks; }
  int before(int images) const { return rank * (images / ranks) + std::min(rank, images % ranks); }
  BatchShare share(int images) const {
    return ranks == 1 ? BatchShare{} : BatchShare{own(images), images, synchronizes};
  }
};

/// What the work around the network takes on the host.
struct HostMemory {
  /// Held for the whole run, such as the loader's batches.
  size_t held = 0;
  /// Taken for a while by decoding or scoring, and never during a save.
  size_t transient = 0;
};

struct Workload {
  struct Pass {
    std::set<BatchShape> shapes;
    /// The most boxes that so many images can have.
    std::function<int64_t(int images)> max_boxes;

    TargetCapacity capacity(int images) const { return {max_boxes(images), max_boxes(1)}; }
  };
  /// Without training shapes there is no optimiser. They are of all ranks together, unlike validation's.
  Pass training, validation;
  BatchSharding sharding;
  LossSettings loss;
  /// Validation drops the predictions below this before they leave the device.
  float lowest_confidence = 0.001F;
  double weight_decay = 0;
  Optimizer optimizer = Optimizer::sgd;
  /// The most threads that the data loader may use, and the memory that it needs with a number of them.
  int workers = 1;
  std::function<HostMemory(int workers)> host_memory = [](int /*workers*/) { return HostMemory{}; };

  size_t largest_batch_bytes() const;
};

/// A batch of one shape, run in one or more parts.
struct SizePlan {
  BatchShape shape;
  bool training;
  /// The images in each micro-batch, on all ranks together.
  std::vector<int> parts;
  /// By images; the largest is last.
  std::map<int, Plan> plans;

  const Plan& largest() const { return plans.rbegin()->second; }
  size_t arena_bytes() const;
  /// Of all the arithmetic without recomputation.
  double recomputed_flops_fraction() const;
};

struct RunPlan {
  std::vector<SizePlan> sizes;
  BatchSharding sharding;
  Optimizer optimizer = Optimizer::sgd;
  /// Those of the loss, which its targets must agree with.
  HeadSettings hyperparameters;
  std::optional<Plan> update, averaging;
  /// Weights, and their 16-bit copy if there is one.
  size_t weight_bytes = 0;
  /// Gradients, velocities and averaged weights.
  size_t optimizer_bytes = 0;
  /// An estimate of all that is not tensors: libraries, plans, batches on their way, and saving.
  size_t reserve_bytes = 0;
  /// The largest batch of images.
  size_t batch_bytes = 0;
  /// The most threads that the data loader may use.
  int workers = 1;
  size_t limit = no_limit;
  /// Plans the same work within another budget, or refuses. A GPU that runs short at start-up calls it.
  std::function<RunPlan(const Budget&)> plan_again;

  size_t fixed_bytes() const { return weight_bytes + optimizer_bytes + reserve_bytes; }
  size_t arena_bytes() const;
  size_t total_bytes() const { return fixed_bytes() + arena_bytes(); }
  bool fits() const { return total_bytes() <= limit; }
  /// The most of any training size.
  int micro_batches() const;
  double recomputed_flops_fraction() const;
};

/// Each size recomputes as little as the budget allows. If that is not enough, the loader gets fewer workers,
/// and only then is a batch split into micro-batches, since that changes the results.
RunPlan plan_run(const Model& model, const Workload& workload, Backend& backend, const Budget& budget);

/// The largest batch size, up to `most`, whose training needs no splitting; 1 if there is none.
int largest_batch(const Model& model, const std::function<Workload(int batch_size)>& workload,
                  Backend& backend, const Budget& budget, int most);

/// For a plan that does not fit: what it needs, what there is, and what would fit.
std::string explain_shortage(const RunPlan& plan, const Model& model, const Workload& workload,
                             Backend& backend, const Budget& budget);

/// Refuses a plan that does not fit, and says what one that does gives up.
RunPlan plan_or_refuse(const Model& model, const Workload& workload, Backend& backend, const Budget& budget);

}  // namespace yoke
