#include "data/dataset.h"
#include "data/images.h"
#include "data/scan.h"
#include "tasks/average_precision.h"
#include "tasks/detect/coco_metrics.h"
#include "tasks/nms.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

Doubles flatten(const std::vector<Detection>& detections) {
  Doubles rows;
  for (const auto& [box, score, class_id, row] : detections) {
    rows.insert(rows.end(), {box.left, box.top, box.right, box.bottom, score, static_cast<double>(class_id)});
  }
  return rows;
}

TEST_CASE("NMS matches upstream's") {
  const NamedTensors stored = Safetensors::read(shared_folder() / "reference/eval/nms.safetensors").tensors;
  const Json cases = read_json(shared_folder() / "reference/eval/nms.json");
  for (const auto& [name, test] : cases.items()) {
    const HostTensor& input = stored.at(test["input"]);
    const NmsSettings settings{
        test["conf_thres"],
        test["iou_thres"],
        test["max_det"],
        test["multi_label"],
        test["agnostic"],
        test["classes"].is_null() ? std::vector<int>() : test["classes"].get<std::vector<int>>()};
    using enum PredictionLayout::Scoring;
    const int classes = static_cast<int>(input.shape()[2]) - PredictionLayout::first_class_column;
    const PredictionLayout layout{classes,
                                  classes == 1 && name.ends_with("yolov7") ? confidence_only : conditional};
    const size_t per_image = input.shape()[1] * input.shape()[2];
    std::vector<Detection> all;
    for (int64_t image = 0; image < input.shape()[0]; ++image) {
      const auto kept = suppress(input.as<float>().subspan(image * per_image, per_image), layout, settings);
      all.insert(all.end(), kept.begin(), kept.end());
    }
    CHECK(relative_error(flatten(all), stored.at("out." + name).to_doubles()) < 1e-7);
  }
}

/// Upstream maps both axes back from the network's input by the vertical scale, which stretches its
/// detections and its labels alike where the scaled size was rounded down.
Instances upstream_truths(const Example& example) {
  const cv::Size scaled = fitted_size(example, 640);
  const float stretch =
      static_cast<float>(scaled.width * example.height) / static_cast<float>(scaled.height * example.width);
  Instances truth = ground_truth_of(example);
  truth.transform([&](double x, double y) { return Position{x * stretch, y}; });
  truth.clip(example.width, example.height);
  return truth;
}

TEST_CASE("the metrics of stored detections match upstream's") {
  const Json expected = read_json(shared_folder() / "reference/eval/coco128-val.json");
  const NamedTensors stored =
      Safetensors::read(shared_folder() / "reference/eval/coco128-val.safetensors").tensors;
  std::vector<std::string> warnings;
  const Split examples =
      scan_split(DatasetFile(shared_folder() / "data/coco128/data.yaml"), "val", ThreadPool(), warnings);
  CHECK(count_boxes(examples) == expected["labels"].get<int>());

  AveragePrecision scorer(80, BoxIou());
  Doubles correct;
  const float* row = stored.at("detections").as<float>().data();
  for (const Json& image : expected["image_order"]) {
    Instances detections;
    for (int left = image["detections"]; left > 0; --left, row += 6) {
      detections.append({.classes = {static_cast<int>(row[5])},
                         .boxes = {{row[0], row[1], row[2], row[3]}},
                         .scores = {row[4]}});
    }
    const auto ground_truths =
        upstream_truths(*std::ranges::find(examples, image["file"].get<std::string>(),
                                           [](const Example& e) { return e.image.filename().string(); }));
    scorer.update(detections, ground_truths);
    for (const auto& outcome : scorer.outcomes_of(detections, ground_truths))
      correct.push_back(outcome.correct);
  }
  CHECK(correct == stored.at("correct").to_doubles());
  Metrics metrics;
  scorer.compute(metrics);
  const auto values = [](const Score& score) {
    return Doubles{score.precision, score.recall, score.ap50, score.ap};
  };
  const Json& overall = expected["metrics"];
  CHECK(relative_error(values(metrics.overall), {overall["precision"], overall["recall"], overall["map50"],
                                                 overall["map50_95"]}) < 1e-6);
  for (const Json& one : expected["per_class"]) {
    CHECK(relative_error(values(metrics.classes[one["id"].get<int>()]),
                         {one["precision"], one["recall"], one["ap50"], one["ap50_95"]}) < 1e-5);
  }
}

TEST_CASE("COCO's twelve numbers match those of pycocotools") {
  const fs::path folder = shared_folder() / "reference/eval";
  const Json truth = read_json(folder / "coco128-ground-truth.json");
  const auto box = [](const Json& one) {
    return CocoBox{one["bbox"][0], one["bbox"][1], one["bbox"][2], one["bbox"][3]};
  };
  std::map<int, CocoImage> by_id;
  for (const Json& one : truth["annotations"]) {
    by_id[one["image_id"]].ground_truths.push_back({box(one), one["category_id"], one["area"]});
  }
  for (const Json& one : read_json(folder / "coco128-detections.json")) {
    by_id[one["image_id"]].detections.push_back({box(one), one["category_id"], one["score"]});
  }
  std::vector<CocoImage> images;
  images.reserve(by_id.size());
  for (const auto& entry : by_id) images.push_back(entry.second);
  const CocoMetrics metrics = coco_metrics(images, 80, ThreadPool());
  const Json expected = read_json(folder / "coco128-val.json")["pycocotools_stored_pair"];
  CHECK(metrics.size() == 12);
  for (const auto& [name, value] : metrics) CHECK(std::abs(value - expected[name].get<double>()) < 1e-10);
}

}  // namespace
}  // namespace yoke
