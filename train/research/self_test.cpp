#include "train/research/self_test.h"

#include <cmath>

#include "engine/backends.h"
#include "train/research/benchmark.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

constexpr const char* small_model = R"(
nc: 2
anchors: [[8, 8, 16, 12, 12, 20], [24, 24, 40, 30, 30, 44]]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C3, [16]]
  - [-1, 1, MP, []]
  - [-1, 1, Conv, [32, 3, 2]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, Concat, [1]]
  - [-1, 1, RepConv, [32]]
  - [[-1, 3], 1, IDetect, [nc, anchors]]
)";

struct Step {
  double loss;
  std::vector<double> gradient;
};

Step run_step(Device& device, DType dtype) {
  constexpr int boxes = 4;
  const Model model(self_test_model(), dtype);
  const Batch batch = random_batch({2, 64, 64}, model.file().classes, boxes, 0);
  Workload workload;
  workload.training = {{batch.shape}, [](int images) { return images * boxes; }};
  Runner runner(model, device, plan_run(model, workload, device, {}),
                initial_state(model.layout().entries(), 0));
  // In float16, steps that change nothing bring the loss scale down until the gradient is finite.
  for (int64_t dropped = -1; dropped < runner.dropped_steps() && dropped < 20;) {
    dropped = runner.dropped_steps();
    runner.add_gradient(batch);
    runner.step({});
  }
  const LossParts loss = runner.add_gradient(batch)();
  Step step{loss[0] + loss[1] + loss[2], {}};
  const double scale = runner.loss_scale();
  for (const auto& [name, tensor] : runner.gradient()) {
    for (const double value : tensor.to_doubles()) step.gradient.push_back(value / scale);
  }
  return step;
}

}  // namespace

ModelFile self_test_model() {
  return ModelFile({"the self-test's model", small_model});
}

bool StepErrors::are_within_rounding(DType dtype) const {
  // The gradient's bounds are wider, because rounding can change a pooling winner.
  if (dtype == DType::bf16) return loss < 5e-3 && gradient < 0.15;
  if (dtype == DType::f16) return loss < 1e-3 && gradient < 0.05;
  return loss < 1e-5 && gradient < 1e-3;
}

StepErrors compare_step(Device& device, DType dtype) {
  const Step expected = run_step(*open_cpu(), DType::f64);
  const Step actual = run_step(device, dtype);
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.gradient.size(); ++i) {
    error += std::pow(actual.gradient[i] - expected.gradient[i], 2);
    size += std::pow(expected.gradient[i], 2);
  }
  return {std::abs(actual.loss / expected.loss - 1), std::sqrt(error / size)};
}

}  // namespace yoke
