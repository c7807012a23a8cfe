#include "data/read/image_file.h"
#include "data/scan.h"
#include "infer/scoring.h"
#include "tasks/detect/coco_results.h"
#include "tests/reference/predictions.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

fs::path pose_reference(const std::string& name) {
  return shared_folder() / "reference/ultralytics-8.4.190" / name;
}

/// coco-people's text labels, which its folder keeps apart from the images.
fs::path people_as_text(const Scratch& scratch) {
  const fs::path people = shared_folder() / "data/coco-people";
  fs::create_directory_symlink(people / "images", scratch / "images");
  fs::create_directory_symlink(people / "pose/labels", scratch / "labels");
  fs::copy_file(people / "pose/data.yaml", scratch / "data.yaml");
  return scratch / "data.yaml";
}

fs::path people_as_json() {
  return shared_folder() / "data/coco-people/keypoints-json.yaml";
}

/// Calls `use` with the index of each example and with upstream's detections in it.
void for_each_stored_pose(const Split& examples, const std::function<void(int, const Instances&)>& use) {
  const NamedTensors stored = Safetensors::read(pose_reference("eval/pose-val.safetensors")).tensors;
  const float* row = stored.at("detections").as<float>().data();
  const float* point = stored.at("keypoints").as<float>().data();
  const Json expected = read_json(pose_reference("eval/pose-val.json"));
  for (const Json& image : expected["image_order"]) {
    Instances found;
    for (int left = image["detections"]; left > 0; --left, row += 6) {
      found.append({.classes = {0},
                    .boxes = {{row[0], row[1], row[2], row[3]}},
                    .scores = {row[4]},
                    .keypoints = {{}}});
      for (int k = 0; k < 17; ++k, point += 3)
        found.keypoints.back().push_back({point[0], point[1], point[2]});
    }
    const auto name_of = [](const Example& example) { return example.image.filename().string(); };
    use(static_cast<int>(std::ranges::find(examples, image["file"].get<std::string>(), name_of) -
                         examples.begin()),
        found);
  }
}

/// pycocotools abbreviates the sizes.
void check_coco_scores(const std::vector<CocoScores>& scores, double bound) {
  const Json expected = read_json(pose_reference("eval/pose-val.json"))["pycocotools"];
  REQUIRE(scores.size() == 2);
  for (const auto& [group, values] : scores) {
    const Json& numbers = expected[group == "pose" ? "keypoints" : "bbox"];
    CHECK(values.size() == numbers.size());
    for (const CocoValue& one : values) {
      const size_t size = one.name.find('_');
      const std::string key =
          size == std::string::npos ? one.name : one.name.substr(0, size) + one.name[size + 1];
      CHECK_MESSAGE(std::abs(one.value - numbers[key].get<double>()) < bound, group, " ", one.name);
    }
  }
}

TEST_CASE("COCO's metrics of stored keypoints match those of pycocotools") {
  const DatasetFile dataset(people_as_json());
  const Task& task = task_named("pose");
  std::vector<std::string> warnings;
  const Split examples = task.read_split(dataset, "val", ThreadPool(), warnings);
  CocoResults results(examples, dataset.scheme(), task.coco_shapes(examples));
  for_each_stored_pose(examples, [&](int example, const Instances& found) { results.add(example, found); });
  // A results file rounds the scores, which makes a few of them equal.
  check_coco_scores(results.score(ThreadPool()), 1e-4);
}

TEST_CASE("the published pose weights score as they do upstream, from text labels and from JSON") {
  const Json expected = read_json(pose_reference("eval/pose-val.json"))["ultralytics"];
  const Scratch scratch;
  ScoringOptions options;
  options.predictor.weights = {shared_folder() / "weights/yolo11n-pose.pt"};
  options.data = people_as_text(scratch);
  options.location.project.clear();
  const Metrics text = score_weights(options, cpu()).metrics;
  for (const auto& [prefix, key] : {std::pair<std::string, std::string>{"", "box"}, {"pose_", "keypoints"}}) {
    for (const auto& [name, theirs] :
         {std::pair{"map", "mAP50_95"}, {"map50", "mAP50"}, {"recall", "recall"}})
      CHECK_MESSAGE(
          std::abs(text.values.value_of(prefix + name) - expected[key][theirs].get<double>()) < 1e-3, prefix,
          name);
  }

  options.data = people_as_json();
  options.coco_metrics = true;
  const ScoringSummary json = score_weights(options, cpu());
  check_coco_scores(json.coco, 1e-3);
  // The JSON also has the people without keypoints. They add no object, and excuse a few predictions.
  CHECK(json.metrics.overall.boxes == text.overall.boxes);
  CHECK(json.metrics.values.value_of("pose_map") > text.values.value_of("pose_map"));
  CHECK(json.metrics.values.value_of("pose_map") < text.values.value_of("pose_map") + 0.01);
}

TEST_CASE("pose checkpoints predict upstream's boxes and keypoints") {
  for (const std::string name : {"yolo11n-pose", "yolo11-pose-narrow", "yolo26-pose-narrow"}) {
    const Json fixture = read_json(pose_reference("checkpoints/" + name + ".json"));
    const bool is_published = fixture.contains("location");
    const fs::path folder = is_published ? shared_folder() : pose_reference("checkpoints");
    const std::string weights =
        is_published ? fixture["location"].get<std::string>() : fixture["files"].begin().key();
    for (const Json& expected : fixture["predict"]) {
      const Json& settings = expected["settings"];
      Predictor predictor = predictor_for(folder / weights, expected, cpu());
      const std::array images{read_image(folder / expected["image"].get<std::string>())};
      const Instances found = predictor.predict(images, ImageSize{settings["imgsz"], settings["imgsz"]})[0];
      INFO(name, " on ", expected["image"].get<std::string>());
      REQUIRE(found.size() == expected["detections"].size());
      REQUIRE(!found.empty());
      double pixels = 0;
      double scores = 0;
      const auto compare = [](double& worst, double ours, const Json& theirs) {
        worst = std::max(worst, std::abs(ours - theirs.get<double>()));
      };
      for (size_t i = 0; i < found.size(); ++i) {
        const Json& row = expected["detections"][i];
        const BoundingBox& box = found.boxes[i];
        for (int side = 0; const double ours : {box.left, box.top, box.right, box.bottom})
          compare(pixels, ours, row[side++]);
        compare(scores, found.scores[i], row[4]);
        CHECK(found.classes[i] == row[5].get<int>());
        REQUIRE(found.keypoints[i].size() == expected["keypoints"][i].size());
        for (size_t k = 0; const Keypoint& point : found.keypoints[i]) {
          const Json& theirs = expected["keypoints"][i][k++];
          compare(pixels, point.x, theirs[0]);
          compare(pixels, point.y, theirs[1]);
          compare(scores, point.visibility, theirs[2]);
        }
      }
      CHECK(pixels < 0.05);
      CHECK(scores < 1e-3);
    }
  }
}

}  // namespace
}  // namespace yoke
