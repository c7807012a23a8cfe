#include "data/read/image_file.h"
#include "engine/host_memory.h"
#include "infer/detection.h"
#include "infer/scoring.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("detect finds the boxes that upstream's does, in files and in memory") {
  const Json expected = read_json(shared_folder() / "reference/eval/detect.json");
  DetectOptions options;
  options.predictor.weights = {shared_folder() / expected["weights"].get<std::string>()};
  for (const Json& image : expected["images"]) {
    options.sources.push_back(shared_folder() / "data/coco128/images/train2017" /
                              image["file"].get<std::string>());
  }
  std::vector<Instances> from_files;
  Session session(cpu());
  detect(options, session, [&](const FrameResult& result) {
    const auto rows = expected["images"][from_files.size()]["detections"].get<std::vector<Doubles>>();
    from_files.push_back(result.detections);
    REQUIRE(result.detections.size() == rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      const BoundingBox& box = result.detections.boxes[i];
      CHECK(relative_error({box.left, box.top, box.right, box.bottom}, {&rows[i][0], &rows[i][4]}) < 1e-5);
      CHECK(relative_error({result.detections.scores[i]}, {rows[i][4]}) < 5e-5);
      CHECK(result.detections.classes[i] == rows[i][5]);
    }
  });
  REQUIRE(from_files.size() == 3);

  std::vector<cv::Mat> images;
  images.reserve(options.sources.size());
  for (const std::string& source : options.sources) images.push_back(read_image(source));
  Predictor predictor(options.predictor, cpu());
  CHECK((predictor.predict(images) == from_files));

  // Each setting replaces the one before, so the second brings back the classes that the first left out.
  NmsRequest nms;
  Instances one_class = from_files[0];
  nms.classes = {one_class.classes.at(0)};
  one_class.keep([&](size_t i) { return one_class.classes[i] == nms.classes[0]; });
  predictor.set_nms(nms);
  CHECK((predictor.predict(std::span(images).first(1))[0] == one_class));
  predictor.set_nms({});
  CHECK((predictor.predict(images) == from_files));
  CHECK(predictor.predict(std::array{cv::Mat(images[0], {0, 0, 1, 1})}, ImageSize{32, 32})[0].empty());
  CHECK_THROWS_AS(predictor.predict(std::array{cv::Mat(8, 8, CV_16UC3)}), InputError);
}

TEST_CASE("a predictor refuses a size that does not fit each time, and then goes on with one that does") {
  const Json expected = read_json(shared_folder() / "reference/eval/detect.json");
  Predictor predictor({.weights = {shared_folder() / expected["weights"].get<std::string>()},
                       .memory_limit = resident_bytes() + (size_t{100} << 20)},
                      cpu());
  const std::array images{cv::Mat(8, 8, CV_8UC3, cv::Scalar::all(0))};
  CHECK_THROWS_AS(predictor.predict(images, ImageSize{4096, 4096}), InputError);
  CHECK_THROWS_AS(predictor.predict(images, ImageSize{4096, 4096}), InputError);
  CHECK(predictor.predict(images, ImageSize{32, 32}).size() == 1);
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
