#include "tasks/protocol.h"

#include "graph/families/dialect.h"
#include "tasks/average_precision.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// Boxes of one class and one height, by their left and right sides. Their scores fall from 0.9.
Instances strips(const std::vector<std::pair<double, double>>& sides) {
  Instances objects;
  for (const auto& [left, right] : sides) {
    const float score = 0.9F - 0.2F * static_cast<float>(objects.size());
    objects.append({.classes = {0}, .boxes = {{left, 0, right, 10}}, .scores = {score}});
  }
  return objects;
}

AveragePrecision scorer_of(const Dialect& family) {
  AveragePrecision scorer(1, BoxIou());
  scorer.follow(protocol_of(family).scores);
  return scorer;
}

std::vector<int> correct_masks(const Dialect& family, const Instances& predictions, const Instances& labels) {
  std::vector<int> masks;
  for (const auto& outcome : scorer_of(family).outcomes_of(predictions, labels))
    masks.push_back(outcome.correct);
  return masks;
}

TEST_CASE("each family matches predictions by its own rule") {
  // The second prediction has an IoU of 0.92 with the object that is taken, and of 0.78 with the free one.
  const Instances crowd = strips({{0, 100}, {16, 116}});
  const Instances two = strips({{0, 100}, {4, 104}});
  CHECK(correct_masks(yolov5_dialect, two, crowd) == std::vector{0x3ff, 0});
  CHECK(correct_masks(yolov7_dialect, two, crowd) == std::vector{0x3ff, 0});
  CHECK(correct_masks(ultralytics_dialect, two, crowd) == std::vector{0x3ff, 0x3f});

  // A loose box, with an IoU of 0.62, comes before an exact one.
  const Instances one = strips({{0, 100}});
  const Instances loose_first = strips({{0, 62}, {0, 100}});
  CHECK(correct_masks(yolov5_dialect, loose_first, one) == std::vector{0x7, 0x3f8});
  CHECK(correct_masks(ultralytics_dialect, loose_first, one) == std::vector{0x7, 0x3f8});
  CHECK(correct_masks(yolov7_dialect, loose_first, one) == std::vector{0x7, 0});

  CHECK(correct_masks(yolov5_dialect, strips({{0, 50}}), one) == std::vector{1});
  CHECK(correct_masks(yolov7_dialect, strips({{0, 50}}), one) == std::vector{0});
}

TEST_CASE("each family ends the curve of precision, and weighs the fitness, in its own way") {
  // One of three objects is found, with an IoU of 0.62. The curve has 101 points, of which 34 lie within that
  // recall.
  const auto values_of = [](const Dialect& family) {
    AveragePrecision scorer = scorer_of(family);
    scorer.update(strips({{0, 62}}), strips({{0, 100}, {200, 300}, {400, 500}}));
    Metrics metrics;
    scorer.compute(metrics);
    return metrics.values;
  };
  const MetricValues yolov5 = values_of(yolov5_dialect);
  const MetricValues ultralytics = values_of(ultralytics_dialect);
  CHECK(yolov5.value_of("map50") == doctest::Approx(2.0 / 3).epsilon(1e-4));
  CHECK(ultralytics.value_of("map50") == doctest::Approx(0.335));
  CHECK(values_of(yolov7_dialect).value_of("map50") == doctest::Approx(0.335 + 0.01 / 3));
  CHECK(yolov5.fitness() == doctest::Approx((0.1 + 0.9 * 0.3) * yolov5.value_of("map50")));
  CHECK(ultralytics.fitness() == doctest::Approx(0.3 * 0.335));
}

TEST_CASE("the best threshold of a class lies between its right and its wrong predictions") {
  AveragePrecision scorer(2, BoxIou());
  const Instances labels{.classes = {0, 1}, .boxes = {{0, 0, 10, 10}, {20, 0, 30, 10}}};
  const BoundingBox elsewhere{50, 50, 60, 60};
  scorer.update({.classes = {0, 0, 1, 1},
                 .boxes = {labels.boxes[0], elsewhere, labels.boxes[1], elsewhere},
                 .scores = {0.9F, 0.6F, 0.4F, 0.1F}},
                labels);
  Metrics metrics;
  scorer.compute(metrics);
  const auto is_between = [](const Score& score, double low, double high) {
    return score.best_confidence > low && score.best_confidence < high;
  };
  CHECK(is_between(metrics.classes[0], 0.6, 0.9));
  CHECK(is_between(metrics.classes[1], 0.1, 0.4));
  CHECK(is_between(metrics.overall, 0.1, 0.4));
  CHECK(metrics.classes[0].best_f1 > 0.9);
  CHECK(metrics.overall.best_f1 < 5.0 / 6);
}

TEST_CASE("only Ultralytics' limit on detections rises with the labels, and only if none is given") {
  CHECK(NmsRequest().for_scoring(protocol_of(ultralytics_dialect), 20).max_detections == 300);
  CHECK(NmsRequest().for_scoring(protocol_of(ultralytics_dialect), 700).max_detections == 700);
  CHECK(NmsRequest().for_scoring(protocol_of(yolov5_dialect), 700).max_detections == 300);
  CHECK(NmsRequest{.max_detections = 50}.for_scoring(protocol_of(ultralytics_dialect), 700).max_detections ==
        50);
}

}  // namespace
}  // namespace yoke
