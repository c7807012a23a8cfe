// How a Runner starts: it allocates the state, adds the plan's programs and, on a GPU, runs each of them
// once.

#include <algorithm>
#include <cstring>
#include <set>

#include "engine/host_memory.h"
#include "engine/io/log.h"
#include "ops/collective/op.h"
#include "train/step/graphs.h"
#include "train/step/musgd.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

/// Planning again stops here: with this much spare, the failure has another cause.
constexpr size_t most_headroom = size_t{4} << 30;

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The same plan, with the same memory layout, for batches whose gradient stays on this rank.
Plan skipping_all_reduce(Plan plan) {
  for (size_t step = 0; step < plan.kernels.size(); ++step) {
    if (plan.graph.nodes()[step].op.is<AllReduceStart>())
      plan.kernels[step].run = [](const Operands& /*operands*/) {};
  }
  return plan;
}

/// Room to stage a step's targets. Boxes take little, and masks a fraction of what their images do. With less
/// room than it needs, an upload waits for the device.
size_t target_upload_bytes(const RunPlan& plan, const Model& model) {
  return (1 << 20) + (model.prediction_layout().prototypes > 0 ? plan.batch_bytes / 4 : 0);
}

}  // namespace

Runner::Runner(const Model& model, Device& device, RunPlan plan, StateDict start, bool replay)
    : model_(model),
      sharding_(plan.sharding),
      hyperparameters_(plan.hyperparameters),
      ema_(device, model.layout().state_type(real_of(model.dtype()))),
      executor_(device) {
  const DType real = ema_.type().dtype;
  if (model.dtype() != real) half_weights_.emplace(device, half_weights_type(model));
  // On a CPU `start` counts against the budget, and the plan has no room for it beside the training state.
  if (device.is_host()) {
    model.layout().load(start, ema_);
    std::erase_if(start, [](const auto& entry) { return !entry.first.starts_with("training/"); });
    release_freed_memory();
  }
  if (plan.update) {
    const TensorType trained = model.layout().trained_type(real);
    training_ = Training{{device, ema_.type()},
                         {device, trained},
                         {device, velocity_type(model.layout(), real, plan.optimizer)},
                         {device, {real, {OptimizerStep::scaler_count}}}};
    if (plan.optimizer == Optimizer::musgd) {
      const HostTensor boosts({real, {trained.rows()}},
                              rate_boosts(model.layout(), model.file().head_prefix()));
      training_->rate_boosts.emplace(device, boosts.type()).upload(boosts);
    }
  }
  if (!device.is_host()) {
    load(start);
    start_on_gpu(std::move(plan), replay);
    // Warming up has trained on blank images.
    load(start);
    return;
  }
  if (training_) {
    std::memcpy(training_->weights.data(), ema_.data(), ema_.type().bytes());
    start_optimizer(start);
  }
  add_programs(plan);
  start.clear();
  release_freed_memory();
  executor_.allocate();
}

void Runner::start_on_gpu(RunPlan plan, bool replay) {
  Device& device = executor_.device();
  for (size_t more_headroom = 2 * gpu_headroom;; more_headroom *= 2) {
    add_programs(plan);
    try {
      on_all_ranks([&] {
        try {
          device.reserve_uploads(plan.batch_bytes + target_upload_bytes(plan, model_));
          executor_.allocate();
        } catch (const std::runtime_error& error) {
          throw OutOfMemory(error.what());
        }
      });
      if (training_) warm_up(replay);
      on_all_ranks([&] {
        if (device.used_bytes() > plan.limit) throw OutOfMemory("its libraries took it past --memory-limit");
      });
      return;
    } catch (const OutOfMemory& shortage) {
      ensure(plan.plan_again && more_headroom <= most_headroom, "{}", shortage.what());
      say("Planning again with less memory, since {}.", shortage.what());
    }
    executor_.clear();
    device.reserve_uploads(0);
    // The new budget measures what the device holds now, with the libraries that have loaded since. That
    // includes the state, which a plan counts itself, so it is taken off.
    Budget budget = Budget::of(device, plan.limit);
    budget.base = budget.base + more_headroom - plan.weight_bytes - plan.optimizer_bytes;
    plan = plan.plan_again(budget);
  }
}

void Runner::on_all_ranks(const std::function<void()>& work) const {
  std::optional<std::string> shortage;
  try {
    work();
    executor_.device().synchronize();
  } catch (const OutOfMemory& error) {
    shortage = error.what();
  } catch (const std::runtime_error& error) {
    if (!may_have_run_short(executor_.device())) throw;
    shortage = error.what();
    // The other ranks' all-reduces may need the work that is still queued.
    executor_.device().synchronize();
  }
  if (sharding_.agree(shortage ? 1 : 0) == 0) return;
  throw OutOfMemory(
      shortage ? fmt::format("{} ran short of memory at start-up: {}", executor_.device().name(), *shortage)
               : "another rank's GPU ran short of memory at start-up");
}

void Runner::add_programs(RunPlan& plan) {
  planned_bytes_ = plan.total_bytes();
  micro_batches_.clear();
  if (plan.update) update_ = &executor_.add(std::move(*plan.update), bindings(true));
  if (plan.averaging) average_statistics_ = &executor_.add(std::move(*plan.averaging), bindings(true));
  for (const bool for_training : {false, true}) {
    if (for_training && !training_) continue;
    const Bindings bound = bindings(for_training);
    if (half_weights_) {
      casts_[for_training] = &executor_.add(make_plan(cast_weights_graph(model_), executor_.device()), bound);
    }
    for (SizePlan& size : plan.sizes) {
      if (size.training == for_training) add_micro_batches(size, bound);
    }
  }
}

void Runner::add_micro_batches(SizePlan& size, const Bindings& bound) {
  const BatchSharding sharding = size.training ? sharding_ : BatchSharding{};
  std::map<int, std::pair<const Program*, const Program*>> programs;
  for (auto& [images, plan] : size.plans) {
    const Program* without_all_reduce =
        sharding.ranks > 1 ? &executor_.add(skipping_all_reduce(plan), bound) : nullptr;
    const Program* program = &executor_.add(std::move(plan), bound);
    programs[images] = {program, without_all_reduce != nullptr ? without_all_reduce : program};
  }
  int first = 0;
  for (const int all_images : size.parts) {
    const int own = sharding.own(all_images);
    // A synchronised loss is already divided by all ranks' images.
    const int counted = sharding.synchronizes && own > 0 ? all_images : own;
    const auto [program, without_all_reduce] = programs.at(all_images);
    micro_batches_[{size.shape, size.training}].push_back({program, without_all_reduce, first,
                                                           std::max(own, 1), all_images,
                                                           static_cast<double>(counted) / size.shape.images});
    first += std::max(own, 1);
  }
}

void Runner::warm_up(bool replay) {
  using Stage = std::function<void(const std::function<void()>&)>;
  const Stage with_all_ranks = [this](const std::function<void()>& work) { on_all_ranks(work); };
  const Stage alone = [](const std::function<void()>& work) { work(); };
  const auto warm = [&](const Program& program, const Stage& stage, const std::function<void()>& feed) {
    stage([&] {
      feed();
      program.run_to_the_end();
    });
    if (replay) stage([&] { program.record(); });
  };
  const auto warm_micro_batches = [&](bool for_training, const Stage& stage) {
    std::set<const Program*> warmed;
    for (const auto& [key, split] : micro_batches_) {
      if (key.second != for_training) continue;
      const BatchShape shape = key.first.with_images(split.back().first + split.back().images);
      const Batch blank{shape, std::vector<uint8_t>(shape.bytes()), std::vector<Instances>(shape.images)};
      for (const MicroBatch& micro : split) {
        for (const Program* program : {micro.program, micro.without_all_reduce}) {
          if (warmed.insert(program).second) warm(*program, stage, [&] { upload(*program, micro, blank); });
        }
      }
    }
  };
  // Ranks validate different shapes, so they can only synchronise after all of their validation programs.
  on_all_ranks([&] {
    for (const auto& [for_training, cast] : casts_) warm(*cast, alone, [] {});
    warm_micro_batches(false, alone);
  });
  warm_micro_batches(true, with_all_ranks);
  if (average_statistics_ != nullptr) warm(*average_statistics_, with_all_ranks, [] {});
  warm(*update_, with_all_ranks, [this] { upload_settings({}); });
}

}  // namespace yoke
