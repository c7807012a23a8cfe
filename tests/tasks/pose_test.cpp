#include <opencv2/imgproc.hpp>

#include "data/augment/samples.h"
#include "data/codecs/encoding.h"
#include "data/scan.h"
#include "graph/head.h"
#include "graph/model_file.h"
#include "graph/shipped.h"
#include "tasks/protocol.h"
#include "tasks/task.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

using Keypoints = std::vector<Keypoint>;

/// One grey image of 64 by 32.
struct PoseDataset : Scratch {
  std::vector<std::string> warnings;

  PoseDataset() {
    setenv("XDG_CACHE_HOME", (*this / ".cache").c_str(), 1);
    write("images/a.png", encode_image("a.png", cv::Mat(32, 64, CV_8UC3, cv::Scalar::all(9))));
  }
  PoseDataset(const PoseDataset&) = delete;
  ~PoseDataset() { unsetenv("XDG_CACHE_HOME"); }

  Split read(const std::string& keys, LabelKind wanted = LabelKind::keypoints) {
    const DatasetFile file(write("data.yaml", "train: images\nnames: [person, ball]\n" + keys));
    return scan_split(file, "train", ThreadPool(), warnings, wanted);
  }
  Split read_lines(const std::string& keys, const std::string& lines,
                   LabelKind wanted = LabelKind::keypoints) {
    write("labels/a.txt", lines);
    return read(keys, wanted);
  }
  /// Each annotation is on its own line, from the second.
  Split read_json(const std::string& shape, const std::vector<std::string>& annotations) {
    std::string text =
        R"({"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "person",)"
        R"( "keypoints": ["l", "r"]}, {"id": 2, "name": "ball"}], "annotations": [)";
    for (size_t i = 0; i < annotations.size(); ++i) {
      text += fmt::format("{}\n{{\"image_id\": 1, \"bbox\": [{}, 0, 8, 8], {}}}", i > 0 ? "," : "", 8 * i,
                          annotations[i]);
    }
    write("a.json", text + "]}");
    return read("train_json: a.json\nkpt_shape: " + shape);
  }
};

TEST_CASE("keypoints are read from text, with or without visibilities") {
  PoseDataset dataset;
  // The second object has the same box, and the score that `detect` saves.
  Split examples = dataset.read_lines("kpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_oks_sigmas: [0.25, 0.125]",
                                      "1 .5 .5 .5 .5 .25 .5 2 .5 .5 0\n1 .5 .5 .5 .5 .75 1 1 1.5 .5 2 0.9\n"
                                      "0 .5 .5 .5 .25 20 10 2 30 10 2");
  CHECK((examples[0].keypoints == std::vector<Keypoints>{{{0.25, 0.5, 2}, {}}, {{0.75, 1, 1}, {}}}));
  CHECK((examples.keypoints.mirrored == std::vector{1, 0} &&
         examples.keypoints.sigmas == Doubles{0.25, 0.125}));
  REQUIRE(dataset.warnings.size() == 1);
  CHECK(dataset.warnings[0].ends_with(
      "a.txt:3: line skipped: keypoints must be fractions of the image from 0 to 1, not pixels"));

  examples = dataset.read_lines("kpt_shape: [2, 2]", "0 .5 .5 .5 .5 .25 .5 -1 -1");
  CHECK((ground_truth_of(examples[0]).keypoints[0] == Keypoints{{16, 16, 1}, {}}));
  CHECK(examples.keypoints.sigmas == Doubles{0.5, 0.5});
}

TEST_CASE("labels of another task, and faulty keypoint keys, are refused by file and line") {
  PoseDataset dataset;
  const std::string good = "0 .5 .5 .5 .5 .25 .5 2 .5 .5 0\n";
  const auto refused = [&](const std::string& keys, const std::string& lines,
                           const std::vector<std::string>& mentions,
                           LabelKind wanted = LabelKind::keypoints) {
    check_refused([&] { dataset.read_lines(keys, lines, wanted); }, mentions);
  };
  refused("kpt_shape: [2, 3]", good + "0 .5 .5 .2 .2", {"a.txt:2", "only a box", "2 keypoints"});
  refused("kpt_shape: [2, 3]", good + "0 .1 .1 .9 .1 .9 .9", {"a.txt:2", "2 keypoints of 3"});
  refused("kpt_shape: [17, 3]", good, {"a.txt:1", "6 numbers", "17 keypoints"});
  refused("", good, {"a.txt:1", "'kpt_shape' in data.yaml"});
  refused("kpt_shape: [2, 3]", good, {"a.txt:1", "a box with keypoints", "polygon"}, LabelKind::polygon);
  refused("kpt_shape: 17", good, {"data.yaml:3", "kpt_shape"});
  refused("kpt_shape: [2, 4]", good, {"data.yaml:3", "kpt_shape"});
  refused("kpt_shape: [2, 3]\nflip_idx: [0]", good, {"data.yaml:4", "2 numbers"});
  refused("kpt_shape: [2, 3]\nflip_idx: [1, 1]", good, {"data.yaml:4", "twice"});
  refused("kpt_shape: [2, 3]\nkpt_oks_sigmas: [0.1, 0]", good, {"data.yaml:4", "kpt_oks_sigmas"});

  const std::string person = R"("category_id": 1, "keypoints": [4, 4, 2, 0, 0, 0])";
  check_refused([&] { dataset.read_json("[2, 3]", {R"("category_id": 1)"}); }, {"a.json:2", "only a box"});
  check_refused([&] { dataset.read_json("[3, 3]", {person}); }, {"a.json:2", "6 numbers", "3 keypoints"});
  check_refused(
      [&] {
        dataset.read_json("[2, 3]", {person, R"("category_id": 1, "keypoints": [4, 4, 2])"});
      },
      {"a.json:3", "3 numbers"});
}

TEST_CASE("in COCO's JSON, a person without keypoints is neither missed nor false") {
  PoseDataset dataset;
  const Split examples =
      dataset.read_json("[2, 3]", {R"("category_id": 1, "keypoints": [4, 4, 2, 0, 0, 0])",
                                   R"("category_id": 1, "keypoints": [0, 0, 0, 0, 0, 0])",
                                   R"("category_id": 1)", R"("category_id": 2, "keypoints": [28, 2, 1])"});
  const Instances truth = ground_truth_of(examples[0]);
  CHECK(truth.difficult == std::vector{false, true, true, false});
  CHECK((truth.keypoints[3] == Keypoints{{28, 2, 1}, {}}));

  // The best prediction is of a person without keypoints, and the third person is not found.
  Instances found = truth;
  found.scores = {0.5F, 0.9F, 0, 0.4F};
  found.keep([](size_t i) { return i != 2; });
  std::swap(found.boxes[0], found.boxes[1]);
  std::swap(found.scores[0], found.scores[1]);
  found.keypoints[0] = {{12, 4, 1}, {13, 4, 1}};
  found.keypoints[1] = {{4, 4, 1}, {60, 30, 1}};
  const auto scores = [&](const Instances& labels) {
    const MetricList metrics =
        following(protocol_of(ultralytics_dialect).scores, task_named("pose").metrics(2));
    for (const auto& metric : metrics) {
      metric->prepare(examples);
      metric->update(found, labels);
    }
    return compute_metrics(metrics).values;
  };
  CHECK(scores(truth).value_of("pose_map") == doctest::Approx(0.995));
  CHECK(scores(truth).value_of("map") == doctest::Approx(0.995));
  Instances all_counted = truth;
  all_counted.difficult.clear();
  CHECK(scores(all_counted).value_of("pose_map") < 0.7);
}

TEST_CASE("keypoints follow their pixels through mosaics, warps and flips") {
  PoseDataset dataset;
  // Keypoint 0 lies in a red square, and keypoint 1 in a blue one.
  cv::Mat pixels(64, 64, CV_8UC3, cv::Scalar::all(0));
  pixels(cv::Rect(8, 16, 16, 16)).setTo(cv::Scalar(0, 0, 255));
  pixels(cv::Rect(40, 32, 16, 16)).setTo(cv::Scalar(255, 0, 0));
  dataset.write("images/a.png", encode_image("a.png", pixels));
  const std::string line = "0 .5 .5 .9 .9 .25 .375 2 .75 .625 1";
  for (const bool has_flip_idx : {true, false}) {
    const Split examples =
        dataset.read_lines(has_flip_idx ? "kpt_shape: [2, 3]\nflip_idx: [1, 0]" : "kpt_shape: [2, 3]", line);
    const ImageStore images(examples, 64, false);
    const Augmentation augmentation{.mosaic = 0.7,
                                    .fliplr = 0.5,
                                    .flipud = 0.5,
                                    .degrees = 10,
                                    .translate = 0.2,
                                    .scale = 0.3,
                                    .shear = 5,
                                    .perspective = 0.001};
    int hidden = 0;
    std::array<int, 2> by_swap{};
    for (int epoch = 0; epoch < 60; ++epoch) {
      cv::Mat image(64, 64, CV_8UC3);
      const Instances labels = TrainingSamples(images, augmentation, 1, epoch).render(0, image);
      REQUIRE(labels.keypoints.size() == labels.size());
      for (const Keypoints& points : labels.keypoints) {
        for (int k = 0; k < 2; ++k) {
          hidden += points[k].visibility == 0 ? 1 : 0;
          const cv::Point at(static_cast<int>(points[k].x * 64), static_cast<int>(points[k].y * 64));
          if (points[k].visibility == 0) continue;
          REQUIRE(cv::Rect(0, 0, 65, 65).contains(at));
          // The visibility tells which square the keypoint came from. Its pixel may blend with the padding.
          const bool is_red = points[k].visibility == 2;
          const cv::Vec3b colour = image.at<cv::Vec3b>(std::min(at.y, 63), std::min(at.x, 63));
          CHECK(colour[is_red ? 0 : 2] > colour[is_red ? 2 : 0] + 40);
          ++by_swap.at(is_red == (k == 0) ? 0 : 1);
        }
        if (points[0].visibility == 0 || points[1].visibility == 0) continue;
        // The squares lie on a falling diagonal, which one flip turns into a rising one.
        const bool is_flipped_once = (points[0].x < points[1].x) != (points[0].y < points[1].y);
        CHECK(is_flipped_once == (points[0].visibility == 1));
      }
    }
    CHECK(hidden > 10);
    CHECK(by_swap[0] > 30);
    CHECK((by_swap[1] > 30) == has_flip_idx);
  }
}

TEST_CASE("a pose model keeps the keypoints of its dataset") {
  ModelFile file(shipped_file("yolo11-pose"));
  CHECK((file.keypoint_shape == std::array{17, 3} && file.keypoint_sigmas.at(0) == 0.026));
  const YamlFile data({"data.yaml", "kpt_shape: [2, 2]\nkpt_oks_sigmas: [0.1, 0.3]"});
  file.head->read_dataset_keys(data, file);
  const ModelFile stored(file.portable_source());
  CHECK((stored.keypoint_shape == std::array{2, 2} && stored.keypoint_sigmas == Doubles{0.1, 0.3}));
}

}  // namespace
}  // namespace yoke
