#include "train/research/benchmark.h"

#include <algorithm>
#include <climits>

#include "train/progress.h"
#include "train/runner.h"
#include "train/trainer.h"

namespace yoke {
namespace {

/// About what a mosaic of COCO images has.
constexpr int boxes_per_image = 16;
/// The second step is where a GPU captures its graphs.
constexpr int warmup_steps = 3;

}  // namespace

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
  if (options.profile) {
    Profiler profiler(device);
    runner.intercept([&](const Program& program) { profiler.run(program); });
    result.profile = profiler.average([&] {
      runner.add_gradient(batch, shape, true);
      runner.step({});
    });
  }
  return result;
}

}  // namespace yoke
