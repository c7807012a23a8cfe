#include "train/step/runner.h"

#include "data/random_batch.h"
#include "engine/arena.h"
#include "engine/backends.h"
#include "engine/host_memory.h"
#include "graph/shipped.h"
#include "tasks/detect/check_models.h"
#include "tests/support/testing.h"
#include "train/step/graphs.h"
#include "train/step/self_check.h"

namespace yoke {
namespace {

Workload training_on(const std::set<BatchShape>& shapes, int boxes_per_image) {
  Workload workload;
  workload.training = {shapes, [=](int images) { return images * boxes_per_image; }};
  return workload;
}

Doubles flat(const StateDict& state) {
  Doubles values;
  for (const auto& [name, tensor] : state) std::ranges::copy(tensor.to_doubles(), std::back_inserter(values));
  return values;
}

/// Counts what is allocated through a device.
class CountingDevice final : public Device {
 public:
  int allocations = 0;

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    ++allocations;
    return cpu().allocate(bytes);
  }
  std::string name() const override { return cpu().name(); }
  std::string versions() const override { return cpu().versions(); }
  bool is_host() const override { return true; }
  DType fastest_dtype() const override { return DType::f32; }
  Kernel prepare(const Node& node, size_t limit) override { return cpu().prepare(node, limit); }
  size_t free_bytes() const override { return cpu().free_bytes(); }
  void upload(void* to, std::span<const std::byte> from) override { cpu().upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { cpu().download(to, from); }
  std::function<void(std::span<std::byte>)> download_later(const void* from, size_t bytes) override {
    return cpu().download_later(from, bytes);
  }
  void fill(void* to, std::byte value, size_t bytes) override { cpu().fill(to, value, bytes); }
  void synchronize() override {}
  std::shared_ptr<Collectives> connect(Rendezvous& ranks) override { return cpu().connect(ranks); }
};

TEST_CASE("device: a small step matches float64 on every device and in every precision") {
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      const StepErrors errors = compare_step(*device, dtype);
      CHECK_MESSAGE(errors.are_within_rounding(dtype), device->name(), " ", name_of(dtype), ": ", errors.loss,
                    " ", errors.gradient);
    }
  }
}

TEST_CASE("device: replayed steps give the same bits as launched ones, with their losses read late") {
  Device& device = test_device();
  const Model model(check_models()[0].file, device.fastest_dtype());
  const std::set<BatchShape> shapes{{2, 32, 32}, {2, 48, 32}};
  const auto train = [&](bool replay, bool late) {
    Runner runner(model, device, plan_run(model, training_on(shapes, 6), device, {}),
                  initial_state(model.layout().entries(), 0), replay);
    std::vector<std::function<LossTerms()>> pending;
    for (int step = 0; step < 7; ++step) {
      pending.push_back(runner.add_gradient(
          random_batch(step % 3 == 0 ? *shapes.begin() : *shapes.rbegin(), 2, step, step)));
      runner.step({{0.01 * step, 0.01, 0.1}, 0.9, 0.5});
      if (!late) device.synchronize();
    }
    Doubles results = flat(fetch_all(runner.ema_weights()));
    for (const auto& loss : pending) results.push_back(loss()[1]);
    return results;
  };
  CHECK(relative_error(train(true, true), train(false, false)) == 0);
}

TEST_CASE("the loader gives up workers before a batch is split") {
  const Model model(check_models()[0].file);
  constexpr size_t per_worker = 50 << 20;
  Workload workload = training_on({{5, 256, 256}}, 3);
  workload.host_memory = [](int workers) { return HostMemory{.transient = workers * per_worker}; };
  workload.workers = 3;
  const size_t with_three = plan_run(model, workload, cpu(), {}).total_bytes();
  workload.workers = 8;
  CHECK(plan_run(model, workload, cpu(), {}).workers == 8);

  const RunPlan plan = plan_run(model, workload, cpu(), {with_three});
  CHECK(plan.fits());
  CHECK(plan.workers == 3);
  CHECK(plan.micro_batches() == 1);
  CHECK_FALSE(plan_run(model, workload, cpu(), {with_three - 3 * per_worker}).fits());
}

TEST_CASE("micro-batches add up to the gradients of their parts") {
  const Model model(check_models()[0].file);
  const Batch whole = random_batch({5, 256, 256}, 2, 3, 0);
  const StateDict start = initial_state(model.layout().entries(), 0);
  const Workload workload = training_on({whole.shape}, 3);
  const size_t three =
      make_plan(gradient_graph(model, workload.loss, {3, 256, 256}, {9}), cpu(), {.arena_limit = 0})
          .arena_bytes;
  RunPlan plan = plan_run(model, workload, cpu(),
                          {plan_run(model, workload, cpu(), {}).fixed_bytes() + three * 11 / 10});
  REQUIRE(plan.fits());
  REQUIRE(plan.sizes[0].parts == std::vector{3, 2});
  Runner split(model, cpu(), std::move(plan), start);
  split.add_gradient(whole);

  Runner separate(model, cpu(), plan_run(model, training_on({{3, 256, 256}, {2, 256, 256}}, 3), cpu(), {}),
                  start);
  for (const auto& [first, count] : {std::pair{0, 3}, {3, 2}}) {
    const auto pixels =
        std::span(whole.pixels).subspan(first * whole.shape.image_bytes(), count * whole.shape.image_bytes());
    separate.add_gradient({{count, 256, 256},
                           {pixels.begin(), pixels.end()},
                           {whole.labels.begin() + first, whole.labels.begin() + first + count}});
  }
  CHECK(flat(split.gradient()) == flat(separate.gradient()));
}

TEST_CASE("300 steps over every size allocate nothing, and resident memory stays flat") {
  CountingDevice device;
  const Model model(check_models()[0].file);
  std::set<BatchShape> shapes;
  for (int size = 32; size <= 96; size += 8) shapes.insert({2, size, size});
  Runner runner(model, device, plan_run(model, training_on(shapes, 4), device, {}),
                initial_state(model.layout().entries(), 0));
  const int at_start = device.allocations;
  size_t settled = 0;
  for (int step = 0; step < 300; ++step) {
    runner.add_gradient(random_batch(*std::next(shapes.begin(), step % std::ssize(shapes)), 2, 4, step))();
    runner.step({});
    if (step == std::ssize(shapes)) settled = resident_bytes();
  }
  CHECK(device.allocations == at_start);
  CHECK(resident_bytes() < settled + (512 << 10));
}

TEST_CASE("2000 boxes in each image all count, in bounded memory") {
  const Model model(check_models()[0].file);
  Batch batch = random_batch({2, 64, 64}, 2, 2000, 0);
  batch.labels[1].boxes.back() = {0, 0, 0.12, 0.12};
  // Each thread adds scratch memory of its own.
  const std::unique_ptr<Device> device = open_cpu(2);
  RunPlan plan = plan_run(model, training_on({batch.shape}, 2000), *device, {});
  CHECK(plan.arena_bytes() < 16 << 20);
  Runner runner(model, *device, std::move(plan), initial_state(model.layout().entries(), 0));
  const LossTerms before = runner.add_gradient(batch)();
  batch.labels[1].classes.back() ^= 1;
  CHECK(runner.add_gradient(batch)()[2] != before[2]);
}

TEST_CASE("each family's arena is within 5% of the lower bound") {
  for (const char* name : {"yolov4-tiny", "yolov4-p5", "yolov5n", "yolov5s", "yolov7", "yolov7-tiny",
                           "yolov7-w6", "yolov8", "yolo11"}) {
    const Model model{ModelFile(shipped_file(name))};
    for (const BatchShape shape : {BatchShape{8, 640, 640}, {16, 320, 320}, {2, 1280, 768}}) {
      const Plan plan = make_plan(gradient_graph(model, {}, shape, {1000}), cpu());
      const auto bound = static_cast<double>(std::ranges::max(live_bytes(plan.storage.buffers)));
      CHECK_MESSAGE(static_cast<double>(plan.arena_bytes) / bound < 1.05, std::string(name), " at ",
                    shape.height);
    }
  }
}

}  // namespace
}  // namespace yoke
