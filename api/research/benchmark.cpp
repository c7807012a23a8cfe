#include "api/research/benchmark.h"

#include <algorithm>

#include "data/random_batch.h"
#include "engine/io/log.h"
#include "graph/fusing.h"
#include "tasks/random_labels.h"
#include "train/job.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

/// About what a mosaic of COCO images has.
constexpr int boxes_per_image = 16;
/// In inference, the second step is where a GPU captures its graph.
constexpr int warmup_steps = 3;

struct Bench {
  const BenchmarkOptions& options;
  Device& device;
  const Job& job;
  StartingWeights start;
  Budget budget;
  BenchmarkResult result = {};

  BenchmarkResult run() {
    result.image_size = job.config.image_size;
    result.parameters = job.model().parameters();
    result.dtype = job.model().dtype();
    options.inference ? time_inference() : time_training();
    return result;
  }

  void measure(const std::function<void()>& step) {
    std::vector<double> times;
    for (int i = 0; i < warmup_steps + options.steps; ++i) {
      const Stopwatch clock;
      step();
      if (i >= warmup_steps) times.push_back(clock.seconds());
    }
    std::ranges::sort(times);
    result.seconds_per_step = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
    result.peak_bytes = peak_bytes(device);
  }

  void time_training() {
    const Model& model = job.model();
    const Workload& workload = job.workload;
    const BatchShape shape = *workload.training.shapes.begin();
    RunPlan plan = plan_or_refuse(model, workload, device, budget);
    const Plan& part = plan.sizes[0].largest();
    result.batch_size = shape.images;
    result.flops = (part.graph.flops() - part.recomputed_flops) * shape.images /
                   std::max(1, plan.sharding.own(plan.sizes[0].parts[0]));
    Runner runner(model, device, std::move(plan), std::move(start).into_state(job), job.config.cuda_graphs);
    result.planned_bytes = runner.planned_bytes();
    const BatchShape own = runner.own_part({std::vector<int>(shape.images), shape}).shape;
    Batch batch = with_random_labels(
        random_batch(own, model.file().classes, boxes_per_image, job.config.seed), model.file());
    // In training, the loader's workers do this.
    for (Instances& labels : batch.labels) task_of(model).prepare_targets(labels, runner.target_format(own));

    // As in training, each loss is read one step late; the time between two readings is one step.
    std::function<LossTerms()> previous = [] { return LossTerms{}; };
    const auto step = [&] {
      auto loss = runner.add_gradient(batch, shape, true);
      runner.step({{1e-4, 1e-4, 1e-4}, 0.9, 0.99});
      std::exchange(previous, std::move(loss))();
    };
    measure(step);
    if (!options.profile) return;
    Profiler profiler(device);
    runner.intercept([&](const Program& program) { profiler.run(program); });
    result.profile = profiler.median_costs(step);
  }

  void time_inference() {
    const BatchShape shape{job.config.batch_size, result.image_size, result.image_size,
                           job.workload.training.shapes.begin()->stack_channels};
    // A job's model has one head, but `detect` also runs those of the side branches.
    const bool has_branches = start.leaves_out_branches() && job.config.model.empty();
    Checkpoint whole = has_branches ? Checkpoint::read(job.config.weights) : Checkpoint();
    const Model model = has_branches ? Model(whole.model_file(), result.dtype) : job.model();
    const StateDict weights = has_branches ? std::move(whole.state) : std::move(start).into_state(job);
    start.release();
    result.parameters = model.parameters();
    FoldedGraph folded = fold_model(model, weights, shape);
    result.batch_size = shape.images;
    result.flops = folded.graph.flops();
    folded = fuse_for(device, std::move(folded));
    Executor executor(device);
    const Program& program =
        executor.add(make_plan(std::move(folded.graph), device), upload_all(std::move(folded.state), device));
    device.reserve_uploads(shape.bytes());
    executor.allocate(job.config.cuda_graphs);
    result.planned_bytes = executor.arena_bytes();
    const Batch batch = random_batch(shape, 1, 0, job.config.seed);
    const auto upload = [&] { program.upload("images", std::as_bytes(std::span(batch.pixels))); };
    measure([&] {
      upload();
      program.run();
      device.synchronize();
    });
    if (!options.profile) return;
    Profiler profiler(device);
    result.profile = profiler.median_costs([&] {
      upload();
      profiler.run(program);
    });
  }
};

}  // namespace

BenchmarkResult benchmark(const BenchmarkOptions& options, Session& session) {
  Device& device = session.device();
  ProcessGroup& group = session.group();
  require(!options.inference || (options.config.batch_size > 0 && group.size() == 1),
          "--inference takes one device and a number of images");
  auto [setup, weights] = load_setup(options.config, {}, device, sharding_over(group));
  const Budget budget =
      Budget::of(device, options.config.memory_limit, static_cast<int>(group.machine_ranks().size()));
  const Job job = resolve(setup, DatasetStatistics::one_batch(boxes_per_image), device, budget);
  return Bench{options, device, job, std::move(weights), budget}.run();
}

}  // namespace yoke
