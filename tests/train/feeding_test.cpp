#include "data/random_batch.h"
#include "tasks/detect/check_models.h"
#include "tests/support/testing.h"
#include "train/job.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

TEST_CASE("a quad batch is planned for four samples an image, and has four times the gradient") {
  TrainConfig config;
  config.model = "yolov7-tiny";
  config.image_size = 32;
  config.quad = true;
  config.batch_size = 8;
  const Setup setup = load_setup(config, 2, cpu()).setup;
  Split examples(8, Example{{}, 1, 1, {{0, 0.5F, 0.5F, 1, 1}}});
  const auto workload = [&] {
    return resolve(setup, DatasetStatistics::of(examples, examples), cpu()).workload;
  };
  const Workload quad = workload();
  CHECK(quad.training.shapes == std::set<BatchShape>{{2, 64, 64}});
  // Two mosaics of nine, and then twenty pasted objects.
  CHECK(quad.training.max_boxes(2) == 8 * 18);
  examples[0].polygons.resize(1);
  CHECK(workload().training.max_boxes(2) == 8 * (18 + 20));

  const Model model(check_models()[0].file);
  const auto gradient = [&](const Workload& work, double factor) {
    Runner runner(model, cpu(), plan_run(model, work, cpu(), {}), initial_state(model.layout().entries(), 0));
    const LossTerms loss = runner.add_gradient(random_batch({2, 64, 64}, 2, 3, 0))();
    Doubles values(loss.begin(), loss.end());
    for (const auto& entry : runner.gradient()) {
      for (const double value : entry.second.to_doubles()) values.push_back(factor * value);
    }
    return values;
  };
  Workload plain = quad;
  plain.loss.gradient_gain = 1;
  CHECK((gradient(quad, 1) == gradient(plain, 4)));
}

}  // namespace
}  // namespace yoke
