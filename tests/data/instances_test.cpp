#include "data/instances.h"

#include <opencv2/imgproc.hpp>

#include <numbers>

#include "data/geometry/contour.h"
#include "data/letterbox.h"
#include "engine/random.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

Doubles sides_of(const BoundingBox& box) {
  return {box.left, box.top, box.right, box.bottom};
}

TEST_CASE("instances give back the very labels that they were made of") {
  Random random(0, "labels");
  const auto fraction = [&] { return static_cast<float>(std::pow(10, random.uniform(-4, 0))); };
  std::vector<Label> labels(1000);
  for (Label& label : labels) label = {random.below(80), fraction(), fraction(), fraction(), fraction()};
  const Instances objects = Instances::of(labels);
  std::vector<Label> back(objects.size());
  for (size_t i = 0; i < objects.size(); ++i) back[i] = objects.label(i);
  CHECK((back == labels));
}

TEST_CASE("every list of instances stays in step with the others") {
  const Polygon triangle{{0, 0}, {2, 0}, {0, 2}};
  Instances objects;
  objects.add(0, {0, 0, 1, 1});
  CHECK(objects.polygons.empty());
  objects.add(1, {0, 0, 2, 2}, triangle);
  objects.add(2, {0, 0, 3, 3});
  objects.append({.classes = {3}, .boxes = {{0, 0, 4, 4}}, .scores = {0.5F}, .difficult = {true}});
  objects.keep([&](size_t i) { return objects.classes[i] % 2 == 1; });
  const Instances expected{.classes = {1, 3},
                           .boxes = {{0, 0, 2, 2}, {0, 0, 4, 4}},
                           .scores = {0, 0.5F},
                           .polygons = {triangle, {}},
                           .difficult = {false, true}};
  CHECK((objects == expected));
}

TEST_CASE("a transform and a clip act on boxes, polygons, keypoints and angles alike") {
  const auto quarter_turn = [](double x, double y) { return Position{4 - y, x}; };
  Instances objects{.classes = {0},
                    .boxes = {{0, 0, 4, 8}},
                    .polygons = {{{0, 0}, {4, 0}, {0, 8}}},
                    .keypoints = {{{1, 1, 2}, {1, 6, 2}}}};
  objects.transform(quarter_turn);
  CHECK(sides_of(objects.boxes[0]) == Doubles{-4, 0, 4, 4});
  objects.clip(10, 10);
  CHECK(sides_of(objects.boxes[0]) == Doubles{0, 0, 4, 4});
  // The triangle of area 16 has lost a tip of half its size.
  CHECK(area_of(to_contour(objects.polygons[0])) == 12);
  CHECK((objects.keypoints[0] == std::vector<Keypoint>{{3, 1, 2}, {-2, 1, 0}}));

  Instances rotated{.classes = {0}, .boxes = {BoundingBox::around(2, 3, 8, 2)}, .angles = {0.25F}};
  rotated.transform(quarter_turn);
  rotated.clip(10, 10);
  CHECK(relative_error(sides_of(rotated.boxes[0]), sides_of(BoundingBox::around(1, 2, 8, 2))) < 1e-6);
  CHECK(rotated.angles[0] == doctest::Approx(0.25 + std::numbers::pi / 2));
}

TEST_CASE("a letterbox maps what shows in the input back to its place in the image") {
  cv::Mat image(300, 500, CV_8UC3, cv::Scalar::all(0));
  image(cv::Rect(100, 50, 200, 150)).setTo(cv::Scalar(0, 0, 255));
  for (const Letterbox& letterbox :
       {Letterbox::fit(image.size(), {250, 250}, 125), Letterbox(image.size(), {250, 150}, {288, 192})}) {
    cv::Mat input(letterbox.input_size(), CV_8UC3);
    letterbox.render(image, ChannelOrder::bgr, input);
    CHECK(input.at<cv::Vec3b>(0, 0) == cv::Vec3b::all(padding_grey));
    cv::Mat red;
    cv::inRange(input, cv::Scalar(255, 0, 0), cv::Scalar(255, 0, 0), red);
    const cv::Rect2d seen = cv::boundingRect(red);

    Instances labels = Instances::of(std::vector<Label>{{0, 0.4F, 125 / 300.0F, 0.4F, 0.5F}});
    letterbox.to_input(labels);
    const Doubles expected{seen.x / input.cols, seen.y / input.rows, seen.br().x / input.cols,
                           seen.br().y / input.rows};
    CHECK(relative_error(sides_of(labels.boxes[0]), expected) < 1e-6);

    Instances found;
    found.add(0, {seen.x, seen.y, seen.br().x, seen.br().y});
    found.add(0, {-9, -9, 999, 999});
    letterbox.to_image(found);
    CHECK(relative_error(sides_of(found.boxes[0]), {100, 50, 300, 200}) < 1e-6);
    CHECK(sides_of(found.boxes[1]) == Doubles{0, 0, 500, 300});
  }
}

}  // namespace
}  // namespace yoke
