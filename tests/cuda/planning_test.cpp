// Plans against the real cuDNN for described cards, through the code that a GPU runs. Needs no driver.
#include <algorithm>

#include "api/research/profile.h"
#include "data/sampler.h"
#include "engine/backends.h"
#include "graph/shipped.h"
#include "ops/conv/op.h"
#include "tests/support/testing.h"
#include "train/step/graphs.h"

namespace yoke {
namespace {

constexpr size_t gibibyte = size_t{1} << 30;

std::unique_ptr<Backend> card(std::string_view key) {
  return describe_gpu(*std::ranges::find(gpu_cards(), key, &GpuCard::key));
}

Plan plan_step(const Model& model, const BatchShape& shape, Backend& backend, size_t limit = no_limit) {
  return make_plan(gradient_graph(model, {}, shape, {int64_t{256} * shape.images}), backend,
                   {.arena_limit = limit});
}

/// A pointwise convolution with channels such as YOLOv9-M's 90 goes to cuBLASLt, which chooses its kernel
/// only when it runs.
bool goes_to_cublas(const Node& node) {
  const ConvShape shape = node.op.is<Conv>()            ? node.op.as<Conv>().shape(node.input_types)
                          : node.op.is<ConvInputGrad>() ? node.op.as<ConvInputGrad>().shape
                                                        : node.op.as<ConvFilterGrad>().shape;
  return shape.is_pointwise() && shape.out_channels % 8 != 0;
}

/// Returns how many convolution passes there are.
int check_tensor_cores(const Plan& plan, bool has_odd_widths = false) {
  int passes = 0;
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    const Node& node = plan.graph.nodes()[i];
    if (!node.op.is<Conv>() && !node.op.is<ConvInputGrad>() && !node.op.is<ConvFilterGrad>()) continue;
    ++passes;
    if (has_odd_widths && goes_to_cublas(node)) continue;
    if (!plan.kernels[i].uses_tensor_cores) FAIL_CHECK("no tensor cores for ", node.describe());
  }
  return passes;
}

/// On an RTX 4090 or 5090, cuDNN's first choice for one layer of YOLO11n wants 200 MiB. A planner that is
/// short of memory must find a lean engine with tensor cores.
void check_lean_engines_exist(const Plan& plan, Backend& backend) {
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    if (plan.kernels[i].workspace_bytes < gibibyte / 8) continue;
    const Kernel lean = backend.prepare(plan.graph.nodes()[i], gibibyte / 8);
    CHECK_MESSAGE((lean.workspace_bytes < gibibyte / 8 && lean.uses_tensor_cores),
                  plan.graph.nodes()[i].describe());
    MESSAGE(plan.graph.nodes()[i].describe(), " wants ", plan.kernels[i].workspace_bytes, " bytes, or ",
            lean.workspace_bytes);
  }
}

TEST_CASE("every dense convolution of every shipped model gets tensor cores and a small workspace") {
  for (const GpuCard& described : gpu_cards()) {
    // cuDNN 9.11 dropped Volta.
    if (described.capability < 75) continue;
    const std::unique_ptr<Backend> backend = card(described.key);
    // One card of each kind of tensor core plans all models, and one plans their variants too.
    const bool plans_all = described.key == "h100" || described.key == "a100" || described.key == "2080ti";
    for (const ShippedFile& file : shipped_files()) {
      const bool is_sample = file.name.starts_with("yolov7.") || file.name.starts_with("yolo11");
      if (file.is_hyperparameters() || !(plans_all || is_sample)) continue;
      if (file.is_variant() && described.key != "h100") continue;
      INFO(file.name, " on ", described.name);
      const Plan plan = plan_step(Model(ModelFile(shipped_file(file.name)), backend->fastest_dtype()),
                                  {16, 640, 640}, *backend);
      // The narrowest ghost convolutions have 4 channels.
      const bool has_odd_widths = file.name == "yolov9m" || file.name.starts_with("yolov8-ghost");
      CHECK(check_tensor_cores(plan, has_odd_widths) > 60);
      if (plans_all) CHECK(plan.largest_workspace() < gibibyte / 8);
      check_lean_engines_exist(plan, *backend);
    }
  }
}

TEST_CASE("cards whose float16 is known to fail default to float32") {
  for (const char* name :
       {"NVIDIA GeForce GTX 1660 SUPER", "NVIDIA GeForce GTX 1650", "NVIDIA T400 4GB", "Quadro T2000"}) {
    CHECK(fastest_gpu_dtype(75, name) == DType::f32);
  }
  CHECK(fastest_gpu_dtype(75, "Tesla T4") == DType::f16);
  CHECK(fastest_gpu_dtype(75, "Quadro RTX 4000") == DType::f16);
  CHECK(fastest_gpu_dtype(86, "NVIDIA RTX A2000") == DType::bf16);
}

TEST_CASE("float32 is planned without tensor cores, and with leaner engines under pressure") {
  const std::unique_ptr<Backend> backend = card("h100");
  const Model model{ModelFile(shipped_file("yolov7"))};
  const Plan roomy = plan_step(model, {8, 640, 640}, *backend);
  CHECK(std::ranges::none_of(roomy.kernels, &Kernel::uses_tensor_cores));
  const Plan tight = plan_step(model, {8, 640, 640}, *backend, 4 * gibibyte);
  CHECK(tight.arena_bytes <= 4 * gibibyte);
  CHECK(tight.largest_workspace() < roomy.largest_workspace());
}

TEST_CASE("yolov7 at 768 with multi-scale is planned at every size") {
  const std::unique_ptr<Backend> backend = card("h100");
  const Model model(ModelFile(shipped_file("yolov7")), DType::bf16);
  for (const int size : sizes_between(384, 1152, 32)) {
    CHECK(check_tensor_cores(plan_step(model, {16, size, size}, *backend)) == 3 * 95 - 1);
  }
}

TEST_CASE("tensors of over 2^31 elements are planned") {
  const std::unique_ptr<Backend> backend = card("h100");
  const Plan plan =
      plan_step(Model(ModelFile(shipped_file("yolov7-w6")), DType::bf16), {40, 1920, 1920}, *backend);
  CHECK(std::ranges::any_of(plan.graph.values(),
                            [](const ValueInfo& value) { return value.type.elements() > int64_t{1} << 31; }));
  check_tensor_cores(plan);
}

TEST_CASE("yolov7's traffic outside convolutions is within 15% of the floor") {
  // Eight passes over the 5.6 GB of convolution outputs, and 6 GB for pooling, fan-out and the optimiser.
  constexpr double floor = 8 * 5.59e9 + 6e9;
  const std::unique_ptr<Backend> backend = card("h100");
  const Model model(ModelFile(shipped_file("yolov7")), DType::bf16);
  const Plan step = plan_step(model, {32, 640, 640}, *backend);
  const Plan update = make_plan(update_graph(model.layout(), model.dtype(), {}), *backend);
  double bytes = 0;
  for (const Plan* plan : {&step, &update}) {
    for (const NodeCost& cost : planned_costs(*plan)) bytes += cost.flops == 0 ? cost.bytes : 0;
  }
  MESSAGE(fmt::format("{:.1f} GB, {:.3f} times the floor", bytes / 1e9, bytes / floor));
  CHECK(bytes < 1.15 * floor);
}

}  // namespace
}  // namespace yoke
