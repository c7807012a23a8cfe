#include "data/random_batch.h"
#include "tasks/detect/check_models.h"
#include "tests/support/testing.h"
#include "train/job.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

TEST_CASE("a quad batch is planned for four samples an image, and has four times the gradient") {
  JobOptions options;
  options.model = "yolov7-tiny";
  options.image_size = 32;
  options.quad = true;
  const Job job(options, 2, cpu());
  Split examples(8, Example{{}, 1, 1, {{0, 0.5F, 0.5F, 1, 1}}});
  const Workload quad = job.workload(examples, {}, 8);
  CHECK(quad.training.shapes == std::set<BatchShape>{{2, 64, 64}});
  // Two mosaics of nine, and then twenty pasted objects.
  CHECK(quad.training.max_boxes(2) == 8 * 18);
  examples[0].polygons.resize(1);
  CHECK(job.workload(examples, {}, 8).training.max_boxes(2) == 8 * (18 + 20));

  const Model model(check_models()[0].file);
  const auto gradient = [&](const Workload& workload, double factor) {
    Runner runner(model, cpu(), plan_run(model, workload, cpu(), {}),
                  initial_state(model.layout().entries(), 0));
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
