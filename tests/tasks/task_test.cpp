#include "tasks/detect/task.h"

#include "data/dataset_file.h"
#include "data/shapes_dataset.h"
#include "engine/random.h"
#include "infer/evaluator.h"
#include "tasks/average_precision.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// What a plugin writes to add a metric.
struct CountingTask : DetectionTask {
  MetricList metrics(int classes) const override {
    const auto count_error = [](const Instances& predictions, const Instances& ground_truth) {
      return std::abs(std::ssize(predictions) - std::ssize(ground_truth));
    };
    MetricList all = DetectionTask::metrics(classes);
    all.push_back(std::make_unique<MeanMetric>("count_error", count_error, -0.01));
    return all;
  }
};
const RegisterTask<CountingTask> counting_task("count");
const RegisterTask<CountingTask> first_twin("twin"), second_twin("twin");

Doubles numbers_of(const MetricValues& values) {
  Doubles numbers;
  for (const MetricValue& one : values) numbers.push_back(one.value);
  return numbers;
}

TEST_CASE("a task is found by a name that only it has, and names its metrics before any image") {
  std::vector<std::string> columns;
  for (const MetricValue& one : task_named("count").metric_names()) columns.push_back(one.column);
  CHECK(columns == std::vector<std::string>{"metrics/precision", "metrics/recall", "metrics/mAP_0.5",
                                            "metrics/mAP_0.5:0.95", "metrics/count_error"});
  CHECK_THROWS_AS(task_named("none"), InputError);
  CHECK_THROWS_AS(task_named("twin"), InputError);
}

TEST_CASE("metrics that are merged from several ranks equal those of one") {
  const Task& task = task_named("count");
  const std::array lists{task.metrics(3), task.metrics(3), task.metrics(3)};
  const auto& [whole, first_half, second_half] = lists;
  Random random(0, "metrics");
  for (int image = 0; image < 20; ++image) {
    Instances truth;
    Instances found;
    for (int i = 0; i < 6; ++i) {
      truth.add(random.below(3), BoundingBox::around(20 * i, 0, 10, 10));
      truth.difficult.resize(truth.size(), random.chance(0.2));
      if (random.chance(0.2)) continue;
      found.add(truth.classes[i], BoundingBox::around(20 * i + random.uniform(0, 4), 0, 10, 10));
      found.scores.resize(found.size(), 0.9F - 0.1F * i);
    }
    for (const auto& metric : whole) metric->update(found, truth);
    for (const auto& metric : image < 8 ? first_half : second_half) metric->update(found, truth);
  }
  for (size_t i = 0; i < first_half.size(); ++i) first_half[i]->merge(second_half[i]->state());
  const MetricValues values = compute_metrics(whole).values;
  CHECK(numbers_of(compute_metrics(first_half).values) == numbers_of(values));
  CHECK(values.value_of("map") > 0.1);
  CHECK(values.value_of("map") < values.value_of("map50"));
}

TEST_CASE("an average precision takes any similarity, and a second one needs names of its own") {
  const auto fixed = [](const Instances&, size_t, const Instances&, size_t) { return 0.72; };
  const auto scores = [&](const std::string& group) {
    MetricList metrics = DetectionTask().metrics(1);
    metrics.push_back(std::make_unique<AveragePrecision>(1, fixed, group));
    for (const auto& metric : metrics) {
      metric->update({.classes = {0}, .boxes = {{0, 0, 1, 1}}, .scores = {1}},
                     {.classes = {0}, .boxes = {{5, 5, 6, 6}}});
    }
    return compute_metrics(metrics);
  };
  const Metrics metrics = scores("other");
  CHECK(metrics.values.value_of("map50") == 0);
  CHECK(metrics.overall.ap50 == 0);
  // Five of the ten thresholds are reached. A perfect curve has an area of 0.995, as in YOLOv5.
  CHECK(metrics.values.value_of("other_map") == doctest::Approx(0.995 / 2));
  CHECK_THROWS_AS(scores(""), InputError);
}

TEST_CASE("the evaluator gives the same scores at any batch size, whenever it takes the network's output") {
  const Scratch scratch;
  const ThreadPool workers(2);
  const Task& task = task_named("count");
  std::vector<std::string> warnings;
  const DatasetFile dataset(
      ShapesDataset{.training_images = 1, .validation_images = 7}.write(scratch / "data"));
  const Split examples = task.read_split(dataset, "val", workers, warnings);
  fs::remove(examples[2].image);

  for (const int batch_size : {1, 4}) {
    for (const bool is_lasting : {false, true}) {
      // It predicts each label, and a faint false box in the corner.
      const auto network = [&](const BatchRequest&, const Batch& batch, const Evaluator::UseOutput& use) {
        const auto candidates = [labels = batch.labels,
                                 side = static_cast<float>(batch.shape.width)](int image) {
          std::vector<float> rows{16, 16, 8, 8, 0.1F, 0.1F, 0, 0};
          for (size_t i = 0; i < labels[image].size(); ++i) {
            const Label label = labels[image].label(i);
            rows.insert(rows.end(),
                        {label.x * side, label.y * side, label.width * side, label.height * side, 1});
            for (int id = 0; id < 3; ++id) rows.push_back(id == label.class_id ? 1 : 0);
          }
          return find_candidates(rows, {3}, {});
        };
        use({0, batch.shape.images, candidates, is_lasting});
      };
      const Evaluator evaluator(task, examples, {.classes = 3, .image_size = 64, .batch_size = batch_size});
      Loader loader(workers, evaluator.largest_batch().bytes());
      const EvalResult result = evaluator.run(loader, network);
      CHECK(result.lost == std::vector{2});
      CHECK(result.metrics.images == 6);
      CHECK(result.metrics.values.value_of("map") == doctest::Approx(0.995));
      CHECK(result.metrics.values.value_of("count_error") == 1);
      CHECK(result.metrics.values.fitness() == doctest::Approx(0.985));
      CHECK(result.confident[6].size() == examples[6].labels.size());
    }
  }
}

}  // namespace
}  // namespace yoke
