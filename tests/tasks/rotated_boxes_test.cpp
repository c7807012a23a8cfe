#include <opencv2/imgproc.hpp>

#include <numbers>

#include "data/augment/layer.h"
#include "data/read/label_file.h"
#include "engine/random.h"
#include "tasks/obb/rotated_nms.h"
#include "tasks/task.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

constexpr double half_turn = std::numbers::pi;

Doubles xywhr(const RotatedBox& box) {
  return {box.x, box.y, box.width, box.height, box.angle};
}

/// From specks to boxes that fill the area, and from squares to slivers.
RotatedBox random_rotated_box(Random& random, double area_side) {
  const double width = std::exp(random.uniform(1, std::log(area_side)));
  return {random.uniform(0, area_side), random.uniform(0, area_side), width,
          width * std::exp(random.uniform(-3, -0.01)), random.uniform(-2, 2) * half_turn};
}

TEST_CASE("a rotated box is the smallest rectangle around a polygon, with its longer side first") {
  Random random(0, "rectangles");
  for (int trial = 0; trial < 300; ++trial) {
    const RotatedBox box = random_rotated_box(random, 100);
    Polygon corners = box.polygon();
    // People's files have the corners in any order.
    std::swap(corners[0], corners[random.below(4)]);
    const RotatedBox found = RotatedBox::enclosing(corners);
    CHECK(found.angle >= -half_turn / 4);
    CHECK(found.angle < 3 * half_turn / 4);
    CHECK(std::abs(std::sin(found.angle - box.angle)) < 1e-3);
    CHECK(relative_error({found.x, found.y, found.width, found.height},
                         {box.x, box.y, box.width, box.height}) < 1e-4);

    Polygon points;
    std::vector<cv::Point2f> same;
    for (int i = 0; i < 3 + trial % 8; ++i) {
      same.emplace_back(cv::Point2d(random.uniform(0, 100), random.uniform(0, 50)));
      points.push_back({same.back().x, same.back().y});
    }
    const RotatedBox least = RotatedBox::enclosing(points);
    CHECK(std::abs(least.width * least.height - cv::minAreaRect(same).size.area()) < 0.05);
  }
}

TEST_CASE("rotated NMS keeps what a comparison of all pairs keeps") {
  Random random(0, "candidates");
  const PredictionLayout layout{.classes = 2, .extras = {{"angle", 1}}};
  std::vector<float> rows;
  for (int object = 0; object < 80; ++object) {
    const RotatedBox box = random_rotated_box(random, 400);
    for (int copy = 0; copy < 5; ++copy) {
      const auto near = [&](double value, double spread) { return value + spread * random.uniform(-1, 1); };
      for (const double value : {near(box.x, box.height / 2), near(box.y, box.height / 2),
                                 near(box.width, box.width / 3), near(box.height, box.height / 3), 1.0,
                                 random.uniform(0, 1), random.uniform(0, 1), near(box.angle, 0.1)})
        rows.push_back(static_cast<float>(value));
    }
  }
  for (const float threshold : {0.0F, 0.05F, 0.45F, 0.7F, 1.0F}) {
    for (const bool agnostic : {false, true}) {
      INFO("IoU ", threshold, agnostic ? ", agnostic" : "");
      const NmsSettings settings{
          .confidence = 0.4F, .iou = threshold, .max_detections = 400, .agnostic = agnostic};
      const Candidates candidates = find_candidates(rows, layout, settings);
      const std::vector<Detection> ranked = candidates.ranked(settings);
      const auto box_of = [&](const Detection& one) {
        return RotatedBox{one.box.centre_x(), one.box.centre_y(), one.box.width(), one.box.height(),
                          candidates.extras(one)[0]};
      };
      std::vector<float> expected;
      for (auto one = ranked.begin(); one != ranked.end() && expected.size() < 400; ++one) {
        const auto suppresses = [&](const Detection& better) {
          return (agnostic || better.class_id == one->class_id) &&
                 rotated_overlap(box_of(better), box_of(*one)) > threshold;
        };
        if (std::none_of(ranked.begin(), one, suppresses)) expected.push_back(one->score);
      }
      std::vector<float> kept;
      for (const Detection& one : suppress_rotated(candidates, settings)) kept.push_back(one.score);
      CHECK(kept == expected);
      CHECK(!kept.empty());
      CHECK(kept.size() < ranked.size());
    }
  }
}

TEST_CASE("boxes that are far apart hardly overlap") {
  Random random(0, "pairs");
  int apart = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const RotatedBox a = random_rotated_box(random, 60);
    const RotatedBox b = random_rotated_box(random, 60);
    if (!are_far_apart(BoundingBox::around(a.x, a.y, a.width, a.height), b.bounds())) continue;
    ++apart;
    CHECK(rotated_overlap(a, b) < 0.03);
  }
  CHECK(apart > 500);
}

TEST_CASE("a rotated box that the frame cuts keeps its angle") {
  const LayerView view({0, {200, 0, 0, 0, 100, 0, 0, 0, 1}, {0, 0, 1, 1}}, {200, 100});
  const auto shown = [&](const RotatedBox& box) {
    Polygon fractions = box.polygon();
    for (auto& corner : fractions) corner = {corner[0] / 200, corner[1] / 100};
    return RotatedBox::enclosing(view.shown_rectangle(fractions));
  };
  const RotatedBox inside{100, 50, 60, 20, 0.5};
  CHECK(relative_error(xywhr(shown(inside)), xywhr(inside)) < 1e-6);
  // Only a corner shows, which is a triangle whose longest side is the frame's.
  const RotatedBox outside{-20, 50, 60, 20, 0.5};
  const double depth = outside.bounds().right;
  const RotatedBox corner = shown(outside);
  CHECK(std::abs(std::sin(2 * (corner.angle - 0.5))) < 1e-5);
  CHECK(corner.width * corner.height == doctest::Approx(depth / std::cos(0.5) * 20));
}

TEST_CASE("rotated targets are measured in pixels, and slivers are left out") {
  Instances labels;
  for (const RotatedBox& box : {RotatedBox{50, 40, 30, 1.9, 1}, RotatedBox{50, 40, 10, 30, 1}})
    labels.add(static_cast<int>(labels.size()), box.bounds(), box.polygon());
  labels.normalize(200, 100);
  const NamedTensors targets = task_named("obb").encode_targets({&labels, 1}, {.image = {200, 100}});
  CHECK(relative_error(targets.at("targets").to_doubles(), {0, 1, 0.25, 0.4, 0.15, 0.1}) < 1e-6);
  CHECK(relative_error(targets.at("rotations").to_doubles(), {std::sin(1), -std::cos(1)}) < 1e-5);
  CHECK(targets.at("starts").to_doubles() == Doubles{0, 1});
}

class RotatedLabels {
 public:
  LabelFile read(const std::string& name, const std::string& text,
                 LabelKind wanted = LabelKind::rotated_box) {
    scheme_.wanted = wanted;
    const fs::path path = scratch_.write(name, text);
    return name.ends_with(".xml") ? read_voc_labels(path, scheme_, {200, 100})
                                  : read_yolo_labels(path, scheme_, {200, 100});
  }

  static std::string xml(const std::string& object) {
    return "<annotation>\n<object><name>small vehicle</name>" + object + "</object></annotation>";
  }

 private:
  Scratch scratch_;
  LabelScheme scheme_{2, {{"7", 0}, {"small vehicle", 1}}};
};

TEST_CASE_FIXTURE(RotatedLabels, "YOLO, DOTA and roLabelImg give the same rotated box") {
  // Its sides are 50 and 25, and it slopes down by 3 in 4.
  const std::string corners = "87.5 25 127.5 55 112.5 75 72.5 45";
  const std::string robndbox =
      "<robndbox><cx>100</cx><cy>50</cy><w>50</w><h>25</h><angle>0.643501</angle></robndbox>";
  for (const auto& [name, text] : std::vector<std::pair<std::string, std::string>>{
           {"a.txt", "1 0.4375 0.25 0.6375 0.55 0.5625 0.75 0.3625 0.45"},
           {"a.txt", "1 0.4375 0.25 0.6375 0.55 0.5625 0.75 0.3625 0.45 0.87"},
           {"a.txt", "imagesource:GoogleEarth\r\ngsd:null\r\n" + corners + " small-vehicle 0\r\n"},
           {"a.txt", "\n" + corners + "\tsmall vehicle"},
           {"a.xml", xml("<type>robndbox</type>" + robndbox)}}) {
    INFO(text);
    const LabelFile file = read(name, text);
    CHECK(file.warnings.empty());
    CHECK(file.is_difficult.empty());
    REQUIRE(file.polygons.size() == 1);
    CHECK(file.labels[0].class_id == 1);
    Polygon pixels = file.polygons[0];
    for (auto& corner : pixels) corner = {corner[0] * 200, corner[1] * 100};
    CHECK(relative_error(xywhr(RotatedBox::enclosing(pixels)), {100, 50, 50, 25, 0.643501}) < 1e-6);
    // A detection model gets the upright box around it.
    if (!text.ends_with("0.87"))
      CHECK(read(name, text, LabelKind::box).labels.at(0).width == doctest::Approx(0.275));
  }
  CHECK(read("a.txt", corners + " small-vehicle 1").is_difficult == std::vector{true});
  CHECK(read("a.xml", xml("<difficult>1</difficult>" + robndbox)).is_difficult == std::vector{true});
  CHECK(read("a.txt", corners + " 7 0").labels.at(0).class_id == 0);
  CHECK(read("a.txt", "0 -0.3 0.2 0.2 0.1 0.3 0.4 -0.2 0.5").labels.size() == 1);
}

TEST_CASE_FIXTURE(RotatedLabels, "labels that are not rotated boxes get a message by file and line") {
  const std::string bndbox = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>40</ymax></bndbox>";
  check_refused([&] { read("a.txt", "\n0 0.5 0.5 0.2 0.2"); }, {"a.txt:2", "four corners"});
  check_refused([&] { read("a.txt", "0 0.5 0.5 0.2 0.2 45"); }, {"a.txt:1", "four corners"});
  check_refused([&] { read("a.xml", xml(bndbox)); }, {"a.xml:2", "four corners"});
  check_refused([&] { read("a.txt", "gsd:1\n1 1 9 1 9 9 1 9 ship 0"); }, {"a.txt:2", "ship"});
  // In roLabelImg, an upright box is one that nobody turned.
  CHECK(read("a.xml", xml("<type>bndbox</type>" + bndbox)).polygons ==
        std::vector<Polygon>{{{0.05F, 0.2F}, {0.25F, 0.2F}, {0.25F, 0.4F}, {0.05F, 0.4F}}});

  const LabelFile damaged = read("a.txt", "1 1 9 1 9 9 1 9 small-vehicle 0\n1 1 9 1 9 9 small-vehicle 0");
  CHECK(damaged.labels.size() == 1);
  REQUIRE(damaged.warnings.size() == 1);
  CHECK(damaged.warnings[0].find("a.txt:2") != std::string::npos);
}

}  // namespace
}  // namespace yoke
