#include "train/benchmark.h"

#include <algorithm>
#include <climits>
#include <map>

#include "train/progress.h"
#include "train/runner.h"
#include "train/trainer.h"

namespace yoke {
namespace {

/// About what a mosaic of COCO images has.
constexpr int boxes_per_image = 16;
/// The second step is where a GPU captures its graphs.
constexpr int warmup_steps = 3;
constexpr int profiled_steps = 3;

double bytes_moved(const Plan& plan, const Node& node) {
  const Sharing sharing = node.op.sharing(node.input_types);
  const auto is_in_place = [&](ValueId id) {
    return plan.storage.values[id].buffer == plan.storage.values[node.outputs[0]].buffer;
  };
  size_t bytes = 0;
  if (sharing.views_from_channel >= 0) {
    return is_in_place(node.inputs[0]) ? 0 : 2 * static_cast<double>(node.output_types[0].bytes());
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const size_t size = node.input_types[i].bytes();
    if (sharing.gathers_inputs) {
      bytes += is_in_place(node.inputs[i]) ? 0 : 2 * size;
    } else {
      bytes += node.op.is_effect() && i == 0 ? 2 * size : size;
    }
  }
  for (const TensorType& type : node.output_types) bytes += sharing.gathers_inputs ? 0 : type.bytes();
  return static_cast<double>(bytes);
}

std::vector<OpCost> profile(Runner& runner, Device& device, const Batch& batch, const BatchShape& whole) {
  std::vector<const Plan*> plans;
  std::map<std::string_view, double> seconds;
  runner.intercept([&](const Program& program) {
    plans.push_back(&program.plan());
    device.synchronize();
    for (size_t step = 0; step < program.plan().kernels.size(); ++step) {
      const Stopwatch clock;
      program.run_step(step);
      device.synchronize();
      seconds[program.plan().graph.nodes()[step].op.name()] += clock.seconds() / profiled_steps;
    }
  });
  for (int i = 0; i < profiled_steps; ++i) {
    plans.clear();
    runner.add_gradient(batch, whole, true);
    runner.step({});
  }
  runner.intercept(&Program::run);
  std::vector<OpCost> costs = planned_costs(plans);
  for (OpCost& cost : costs) cost.seconds = seconds[cost.name];
  std::ranges::sort(costs, std::greater<>(), &OpCost::seconds);
  return costs;
}

}  // namespace

std::vector<OpCost> planned_costs(const std::vector<const Plan*>& plans) {
  std::map<std::string_view, OpCost> by_name;
  for (const Plan* plan : plans) {
    for (const Node& node : plan->graph.nodes()) {
      OpCost& cost = by_name[node.op.name()];
      cost.name = node.op.name();
      cost.nodes += 1;
      cost.flops += node.flops();
      cost.bytes += bytes_moved(*plan, node);
    }
  }
  std::vector<OpCost> costs;
  costs.reserve(by_name.size());
  for (const auto& [name, cost] : by_name) costs.push_back(cost);
  return costs;
}

Batch random_batch(const BatchShape& shape, int classes, int boxes, uint64_t seed) {
  Random random(seed, "random batch");
  Batch batch{shape, std::vector<uint8_t>(shape.bytes()), std::vector<std::vector<Label>>(shape.images)};
  for (uint8_t& byte : batch.pixels) byte = static_cast<uint8_t>(random.bits());
  const auto draw = [&](double low, double high) { return static_cast<float>(random.uniform(low, high)); };
  for (std::vector<Label>& labels : batch.labels) {
    for (int i = 0; i < boxes; ++i) {
      labels.push_back(
          {random.below(classes), draw(0.2, 0.8), draw(0.2, 0.8), draw(0.02, 0.4), draw(0.02, 0.4)});
    }
  }
  return batch;
}

BenchmarkResult benchmark(const BenchmarkOptions& options, Device& device, int ranks_on_machine) {
  const size_t free_before = device.free_bytes();
  Job job(options.job, {}, device);
  const Model& model = job.model();
  const Budget budget = Budget::of(device, job.options().memory_limit, ranks_on_machine);
  const auto work_at = [&](int batch_size) {
    Workload imagined = job.imagined_workload(boxes_per_image, false, batch_size);
    imagined.loader_bytes = imagined.largest_batch_bytes();
    return imagined;
  };
  const Workload workload = job.settle_batch_size(work_at, INT_MAX, device, budget);
  const BatchShape shape = *workload.training.shapes.begin();
  RunPlan plan = plan_or_refuse(model, workload, device, budget);

  BenchmarkResult result{
      0, shape.images, shape.height, model.parameters(), model.dtype(), 0, plan.total_bytes(), 0, {}};
  const Plan& part = plan.sizes[0].largest();
  result.flops = (part.graph.flops() - part.repeated_flops) * shape.images /
                 std::max(1, plan.division.own(plan.sizes[0].parts[0]));
  Runner runner(model, device, std::move(plan), job.take_start(), options.replay);
  const BatchShape own = runner.own_part({std::vector<int>(shape.images), shape}).shape;
  const Batch batch = random_batch(own, model.file().classes, boxes_per_image, job.options().seed);

  // As in training, each loss is read one step late; the time between two readings is one step.
  std::vector<double> times;
  std::function<LossParts()> previous = [] { return LossParts{}; };
  for (int step = 0; step < warmup_steps + options.steps; ++step) {
    const Stopwatch clock;
    auto loss = runner.add_gradient(batch, shape, true);
    runner.step({{1e-4, 1e-4, 1e-4}, 0.9, 0.99});
    std::exchange(previous, std::move(loss))();
    if (step >= warmup_steps) times.push_back(clock.seconds());
  }
  std::ranges::sort(times);
  result.seconds_per_step = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  result.peak_bytes = peak_bytes(device, free_before);
  if (options.profile) result.ops = profile(runner, device, batch, shape);
  return result;
}

}  // namespace yoke
