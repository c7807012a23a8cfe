#include "train/step/run_plan.h"

#include <algorithm>
#include <climits>

#include "engine/host_memory.h"
#include "engine/io/files.h"
#include "engine/io/log.h"
#include "engine/portable.h"
#include "tasks/nms.h"
#include "train/step/graphs.h"

namespace yoke {
namespace {

/// What a plan and its program take on the host, for each entry of the model's state.
constexpr size_t plan_bytes_per_entry = 5 << 10;
/// Code that is paged in later, thread stacks and the allocator's slack.
constexpr size_t host_slack_bytes = 10 << 20;

struct Planner {
  const Model& model;
  const Workload& workload;
  Backend& backend;
  size_t arena_limit;

  /// `shape` is that of one micro-batch, of a batch of `batch_images`.
  Plan plan(const BatchShape& shape, int batch_images, bool training) const {
    const BatchSharding& sharding = workload.sharding;
    const BatchShape own = shape.with_images(std::max(1, sharding.own(shape.images)));
    LossSettings loss = workload.loss;
    loss.batch_images = batch_images;
    Graph graph =
        training ? gradient_graph(model, loss, own, workload.training.capacity(own.images),
                                  sharding.share(shape.images))
                 : prediction_graph(model, workload.loss, shape, workload.validation.capacity(shape.images),
                                    workload.lowest_confidence);
    return make_plan(std::move(graph), backend, {.arena_limit = arena_limit});
  }

  SizePlan split(const BatchShape& shape, bool training, int count) const {
    SizePlan size{shape, training, {}, {}};
    for (int part = 0; part < count; ++part) {
      const int images = (shape.images + count - 1 - part) / count;
      size.parts.push_back(images);
      if (!size.plans.contains(images)) {
        size.plans.emplace(images, plan(shape.with_images(images), shape.images, training));
      }
    }
    return size;
  }

  /// In as few parts as fit, or else one image at a time.
  SizePlan fit(const BatchShape& shape, bool training) const {
    SizePlan size = split(shape, training, 1);
    const int ranks = training ? workload.sharding.ranks : 1;
    while (size.arena_bytes() > arena_limit && size.parts[0] > ranks) {
      // Memory is nearly proportional to the images.
      const auto each =
          static_cast<int64_t>(ceil_div(size.parts[0], ranks) * arena_limit / size.arena_bytes());
      size = split(shape, training,
                   static_cast<int>(ceil_div(shape.images, std::max<int64_t>(each, 1) * ranks)));
    }
    const auto count = static_cast<int>(size.parts.size());
    const int agreed = training ? workload.sharding.agree(count) : count;
    return agreed == count ? size : split(shape, training, agreed);
  }
};

/// Everything but the sizes.
RunPlan plan_state(const Model& model, const Workload& workload, const Backend& backend,
                   const Budget& budget) {
  require_feedable(model);
  const DType real = real_of(model.dtype());
  const size_t state = model.layout().state_type(real).bytes();
  RunPlan plan;
  plan.sharding = workload.sharding;
  plan.optimizer = workload.optimizer;
  plan.hyperparameters = workload.loss.hyperparameters;
  plan.workers = workload.workers;
  plan.limit = budget.limit;
  plan.weight_bytes = state + (model.dtype() != real ? half_weights_type(model).bytes() : 0);
  if (!workload.training.shapes.empty()) {
    plan.optimizer_bytes =
        state + (1 + moments_of(workload.optimizer)) * model.layout().trained_type(real).bytes();
    if (workload.optimizer == Optimizer::musgd)
      plan.optimizer_bytes += model.layout().rows_through(Role::bias) * size_of(real);
  }
  plan.batch_bytes = workload.largest_batch_bytes();
  const size_t shapes = workload.training.shapes.size() * std::min(workload.sharding.ranks, 2) +
                        workload.validation.shapes.size();
  // Saving holds one entry at a time, in up to three forms.
  size_t largest_entry = 0;
  for (const StateEntry& entry : model.layout().entries()) {
    largest_entry = std::max(largest_entry, TensorType{real, entry.shape}.bytes());
  }
  const HostMemory loader = workload.host_memory(workload.workers);
  // What the allocator keeps of the blocks that loading and saving have freed grows with their size.
  const size_t slack = host_slack_bytes + largest_entry;
  const size_t on_host = slack + loader.held + std::max(3 * largest_entry, loader.transient) +
                         shapes * model.layout().entries().size() * plan_bytes_per_entry;
  plan.reserve_bytes = budget.base + (backend.is_host() ? on_host : 2 * plan.batch_bytes);
  return plan;
}

size_t room_for_arena(const RunPlan& plan) {
  return plan.limit - std::min(plan.limit, plan.fixed_bytes());
}

/// The same work with one worker, on square inputs of `side`. Those of validation have `step` of padding.
Workload with_side(const Workload& workload, int side, int step) {
  Workload resized = workload;
  for (const auto& [pass, padding] :
       {std::pair{&resized.training, 0}, std::pair{&resized.validation, step}}) {
    for (const BatchShape& shape : std::exchange(pass->shapes, {})) {
      pass->shapes.insert(shape.with_sides(side + padding, side + padding));
    }
  }
  const double ratio = static_cast<double>(resized.largest_batch_bytes()) /
                       static_cast<double>(workload.largest_batch_bytes());
  resized.workers = 1;
  resized.host_memory = [ratio, &workload](int workers) {
    HostMemory memory = workload.host_memory(workers);
    memory.held = static_cast<size_t>(static_cast<double>(memory.held) * ratio);
    return memory;
  };
  return resized;
}

/// The largest number from `lowest` to `highest` that passes, or `lowest - 1`.
int largest_passing(int lowest, int highest, const std::function<bool(int)>& passes) {
  int passed = lowest - 1;
  for (int failed = highest + 1; passed + 1 < failed;) {
    const int middle = (passed + failed) / 2;
    (passes(middle) ? passed : failed) = middle;
  }
  return passed;
}

/// Whether the ranks differ in their instruction set, card or driver. They must all ask together.
bool are_devices_unlike(const Backend& backend, const BatchSharding& sharding) {
  const auto* device = dynamic_cast<const Device*>(&backend);
  if (device == nullptr) return false;
  // A GPU's name has its index.
  const auto kind =
      static_cast<int>(digest_of(device->is_host() ? device->name() : device->versions()) >> 33);
  const int highest = sharding.agree(kind);
  return highest != -sharding.agree(-kind);
}

RunPlan plan_with_workers(const Model& model, Workload workload, int workers, Backend& backend,
                          const Budget& budget) {
  workload.workers = workers;
  RunPlan plan = plan_state(model, workload, backend, budget);
  const Planner planner{model, workload, backend, room_for_arena(plan)};
  for (const BatchShape& shape : workload.training.shapes) plan.sizes.push_back(planner.fit(shape, true));
  for (const BatchShape& shape : workload.validation.shapes) plan.sizes.push_back(planner.fit(shape, false));
  if (!workload.training.shapes.empty()) {
    const BatchSharding& sharding = workload.sharding;
    UpdateRule rule = UpdateRule::of(model, workload.optimizer, workload.weight_decay);
    if (rule.method == Optimizer::musgd && are_devices_unlike(backend, sharding))
      rule.rank_among_unlike = sharding.rank;
    plan.update = make_plan(update_graph(model.layout(), model.dtype(), rule), backend);
    if (sharding.ranks > 1 && !sharding.synchronizes && statistics_type(model).elements() > 0) {
      plan.averaging = make_plan(average_statistics_graph(model, sharding.ranks), backend);
    }
  }
  return plan;
}

}  // namespace

size_t Workload::largest_batch_bytes() const {
  size_t bytes = 0;
  for (const BatchShape& shape : training.shapes) {
    bytes = std::max(bytes, ceil_div(shape.images, sharding.ranks) * shape.image_bytes());
  }
  for (const BatchShape& shape : validation.shapes) bytes = std::max(bytes, shape.bytes());
  return bytes;
}

size_t SizePlan::arena_bytes() const {
  size_t bytes = 0;
  for (const auto& [images, plan] : plans) bytes = std::max(bytes, plan.arena_bytes);
  return bytes;
}

double SizePlan::recomputed_flops_fraction() const {
  return largest().recomputed_flops / (largest().graph.flops() - largest().recomputed_flops);
}

size_t RunPlan::arena_bytes() const {
  size_t bytes = update ? update->arena_bytes : 0;
  for (const SizePlan& size : sizes) bytes = std::max(bytes, size.arena_bytes());
  return bytes;
}

int RunPlan::micro_batches() const {
  size_t most = 1;
  for (const SizePlan& size : sizes) most = std::max(most, size.training ? size.parts.size() : 1);
  return static_cast<int>(most);
}

double RunPlan::recomputed_flops_fraction() const {
  double most = 0;
  for (const SizePlan& size : sizes) most = std::max(most, size.recomputed_flops_fraction());
  return most;
}

RunPlan plan_run(const Model& model, const Workload& workload, Backend& backend, const Budget& budget) {
  const auto plan_with = [&](int workers) {
    return plan_with_workers(model, workload, workers, backend, budget);
  };
  // Lower is better. Ranks plan together, so they must all judge a plan alike.
  const auto cost = [&](const RunPlan& plan) {
    return workload.sharding.agree(plan.fits() ? plan.micro_batches() : INT_MAX);
  };
  RunPlan with_all = plan_with(workload.workers);
  if (!backend.is_host() || cost(with_all) == 1) return with_all;
  RunPlan with_one = plan_with(1);
  const int lowest_cost = cost(with_one);
  if (lowest_cost == INT_MAX) return with_one;
  const auto costs_no_more = [&](int workers) { return cost(plan_with(workers)) <= lowest_cost; };
  // Machines may have different numbers of cores, and the search must take the same path on each.
  const int workers = largest_passing(2, workload.sharding.agree(workload.workers), costs_no_more);
  return plan_with(std::min(workers, workload.workers));
}

int largest_batch(const Model& model, const std::function<Workload(int batch_size)>& workload,
                  Backend& backend, const Budget& budget, int most) {
  const auto fits_whole = [&](int batch_size) {
    const Workload work = workload(batch_size);
    const Planner planner{model, work, backend, room_for_arena(plan_state(model, work, backend, budget))};
    const BatchShape largest = std::ranges::max(work.training.shapes, {}, &BatchShape::bytes);
    return planner.plan(largest, largest.images, true).arena_bytes <= planner.arena_limit;
  };
  // Doubling first keeps the shapes tried near what can exist.
  int passed = 1;
  while (passed * 2 <= most && fits_whole(passed * 2)) passed *= 2;
  return largest_passing(passed + 1, std::min(most, passed * 2 - 1), fits_whole);
}

std::string explain_shortage(const RunPlan& plan, const Model& model, const Workload& workload,
                             Backend& backend, const Budget& budget) {
  const SizePlan& worst = *std::ranges::max_element(plan.sizes, {}, &SizePlan::arena_bytes);
  const int step = model.size_step();
  const auto bytes_at = [&](int steps) {
    const int side = steps * step;
    const Workload smaller = with_side(workload, side, step);
    const RunPlan state = plan_state(model, smaller, backend, budget);
    const Planner planner{model, smaller, backend, room_for_arena(state)};
    return state.fixed_bytes() +
           planner.plan({1, side, side}, 1, !workload.training.shapes.empty()).arena_bytes;
  };
  const int steps = largest_passing(1, std::max(worst.shape.height, worst.shape.width) / step,
                                    [&](int count) { return bytes_at(count) <= plan.limit; });
  const std::string remedy =
      steps > 0
          ? fmt::format("inputs of up to {} pixels would fit: lower --img-size, or raise --memory-limit",
                        steps * step)
          : fmt::format("the smallest input needs {}: choose a smaller model, or raise --memory-limit",
                        format_bytes(bytes_at(1)));
  return fmt::format(
      "even one {}x{} image at a time needs {} ({} bytes), but {} ({} bytes) is available on {}; {}",
      worst.shape.width, worst.shape.height, format_bytes(plan.total_bytes()), plan.total_bytes(),
      format_bytes(plan.limit), plan.limit, backend.name(), remedy);
}

RunPlan plan_or_refuse(const Model& model, const Workload& workload, Backend& backend, const Budget& budget) {
  RunPlan plan = plan_run(model, workload, backend, budget);
  if (!plan.fits()) throw InputError(explain_shortage(plan, model, workload, backend, budget));
  if (plan.workers < workload.workers) {
    say("To fit {}, the loader uses {} of its {} workers. Results do not change.", format_bytes(plan.limit),
        plan.workers, workload.workers);
  }
  if (plan.recomputed_flops_fraction() > (backend.is_host() ? host_recompute_fraction : 0)) {
    say("To fit {}, a step repeats up to {:.1f}% of its arithmetic. Results do not change.",
        format_bytes(plan.limit), 100 * plan.recomputed_flops_fraction());
  }
  if (plan.micro_batches() > 1) {
    say("To fit {}, a batch runs as up to {} micro-batches. The effective batch is the same, but batch-norm "
        "statistics are now per micro-batch.",
        format_bytes(plan.limit), plan.micro_batches());
  }
  plan.plan_again = [&model, workload, &backend](const Budget& less) {
    return plan_or_refuse(model, workload, backend, less);
  };
  return plan;
}

}  // namespace yoke
