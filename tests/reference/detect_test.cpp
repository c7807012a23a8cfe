#include "infer/detection.h"
#include "infer/scoring.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("detect finds the boxes that upstream's does") {
  const Json expected = read_json(shared_folder() / "reference/eval/detect.json");
  DetectOptions options;
  options.predictor.weights = {shared_folder() / expected["weights"].get<std::string>()};
  options.skips_pictures = true;
  for (const Json& image : expected["images"]) {
    options.sources.push_back(shared_folder() / "data/coco128/images/train2017" /
                              image["file"].get<std::string>());
  }
  size_t index = 0;
  detect(options, cpu(), [&](const FrameResult& result) {
    const auto rows = expected["images"][index++]["detections"].get<std::vector<Doubles>>();
    REQUIRE(result.detections.size() == rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto& [box, score, class_id] = result.detections[i];
      CHECK(relative_error({box.left, box.top, box.right, box.bottom}, {&rows[i][0], &rows[i][4]}) < 1e-5);
      CHECK(relative_error({score}, {rows[i][4]}) < 5e-5);
      CHECK(class_id == rows[i][5]);
    }
  });
  CHECK(index == 3);
}

TEST_CASE("val scores the published weights as upstream's does with one image in a batch") {
  const Json expected = read_json(shared_folder() / "reference/eval/coco128-val.json");
  ScoringOptions options;
  options.predictor.weights = {shared_folder() / expected["weights"].get<std::string>()};
  options.data = shared_folder() / "data/coco128/data.yaml";
  options.location.project.clear();
  const Score score = score_weights(options, cpu()).metrics.overall;
  // Upstream maps boxes back by the vertical scale alone, which moves a few across a threshold.
  CHECK(std::abs(score.ap50 - expected["metrics_batch_size_1"]["map50"].get<double>()) < 1e-3);
  CHECK(std::abs(score.ap - expected["metrics_batch_size_1"]["map50_95"].get<double>()) < 1e-3);
}

}  // namespace
}  // namespace yoke
