#include "data/read/image_file.h"
#include "data/scan.h"
#include "infer/predictor.h"
#include "tasks/average_precision.h"
#include "tasks/obb/rotated_nms.h"
#include "tests/reference/predictions.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

fs::path rotated_fixture(const fs::path& name) {
  return shared_folder() / "reference/ultralytics-8.4.190" / name;
}

/// From rows of a centre, a size, an angle, possibly a score, and a class.
Instances rotated_objects(const Json& rows) {
  Instances objects;
  for (const Doubles& row : rows.get<std::vector<Doubles>>()) {
    objects.classes.push_back(static_cast<int>(row.back()));
    objects.boxes.push_back(BoundingBox::around(row[0], row[1], row[2], row[3]));
    objects.angles.push_back(static_cast<float>(row[4]));
    if (row.size() == 7) objects.scores.push_back(static_cast<float>(row[5]));
  }
  return objects;
}

/// The positions among `found` that rotated NMS keeps, in rising order.
std::vector<int> rotated_survivors(const Instances& found) {
  const PredictionLayout layout{.classes = 4, .extras = {{"angle", 1}}};
  std::vector<float> rows;
  for (size_t i = 0; i < found.size(); ++i) {
    const FloatBox box = found.boxes[i].as<float>();
    rows.insert(rows.end(), {box.centre_x(), box.centre_y(), box.width(), box.height(), found.scores[i]});
    for (int id = 0; id < layout.classes; ++id) rows.push_back(id == found.classes[i] ? found.scores[i] : 0);
    rows.push_back(found.angles[i]);
  }
  const NmsSettings settings{.confidence = 0, .iou = 0.45F};
  std::vector<int> kept;
  for (const Detection& one : suppress_rotated(find_candidates(rows, layout, settings), settings))
    kept.push_back(one.row);
  std::ranges::sort(kept);
  return kept;
}

TEST_CASE("ProbIoU, rotated NMS and the metrics of rotated boxes match upstream's") {
  const Json expected = read_json(rotated_fixture("eval/rotated.json"));
  const Task& task = task_named("obb");
  std::vector<std::string> warnings;
  const Split examples = task.read_split(DatasetFile(shared_folder() / "data/hit-uav/data.yaml"), "val",
                                         ThreadPool(1), warnings);
  REQUIRE(examples.size() == expected["images"].size());
  const MetricList metrics = following(protocol_of(ultralytics_dialect).scores, task.metrics(4));
  for (size_t index = 0; const Json& image : expected["images"]) {
    const Example& example = examples[index++];
    REQUIRE(example.image.filename() == image["file"].get<std::string>());
    const Instances found = rotated_objects(image["detections"]);
    const Instances labels = ground_truth_of(example);
    REQUIRE(labels.size() == image["labels"].size());
    metrics[0]->update(found, labels);

    const auto outcomes = dynamic_cast<const AveragePrecision&>(*metrics[0]).outcomes_of(found, labels);
    for (size_t i = 0; i < found.size(); ++i) {
      double best = 0;
      for (size_t label = 0; label < labels.size(); ++label)
        best = std::max(best, rotated_overlap(RotatedBox::of(found, i), RotatedBox::of(labels, label)));
      CHECK(std::abs(best - image["best_probiou"][i].get<double>()) < 2e-4);
      CHECK(outcomes[i].correct == image["correct"][i].get<int>());
    }
    auto survivors = image["kept_by_nms"].get<std::vector<int>>();
    std::ranges::sort(survivors);
    CHECK(rotated_survivors(found) == survivors);
  }
  const Metrics result = compute_metrics(metrics);
  const Json& box = expected["ultralytics"]["box"];
  const Score& all = result.overall;
  CHECK(relative_error({all.precision, all.recall, all.ap50, all.ap},
                       {box["precision"], box["recall"], box["mAP50"], box["mAP50_95"]}) < 1e-5);
  for (const Json& one : expected["ultralytics"]["per_class"]) {
    const Score& score = result.classes.at(one["cls"]);
    CHECK(relative_error({score.ap50, score.ap}, {one["AP50"], one["AP50_95"]}) < 1e-5);
  }
}

void check_rotated_predictions(const std::string& name, const Json& expected) {
  INFO(name, " ", expected["settings"].dump());
  Predictor predictor =
      predictor_for(rotated_fixture("checkpoints") / (name + "-stripped.pt"), expected, cpu());
  const cv::Mat image = read_image(rotated_fixture("checkpoints/image.png"));
  const Instances found = predictor.predict({&image, 1}, ImageSize{160, 160})[0];
  const Instances wanted = rotated_objects(expected["detections"]);
  REQUIRE(found.classes == wanted.classes);
  for (size_t i = 0; i < found.size(); ++i) {
    CHECK(std::abs(found.scores[i] - wanted.scores[i]) < 1e-4);
    CHECK(std::abs(found.angles[i] - wanted.angles[i]) < 1e-4);
    const Doubles corners = predictor.task().label_values(found, i, {1, 1});
    REQUIRE(corners.size() == 8);
    for (size_t k = 0; k < corners.size(); ++k)
      CHECK(std::abs(corners[k] - expected["corners"][i][k].get<double>()) < 0.05);
  }
}

TEST_CASE("checkpoints for rotated boxes find what upstream's find") {
  for (const std::string name : {"yolo11-obb-narrow", "yolo26-obb-narrow"}) {
    const Json fixture = read_json(rotated_fixture("checkpoints") / (name + ".json"));
    for (const Json& expected : fixture.at("predict")) check_rotated_predictions(name, expected);
  }
}

}  // namespace
}  // namespace yoke
