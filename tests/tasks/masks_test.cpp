// Masks in each of their forms, against OpenCV and against plain pictures.
#include <opencv2/imgproc.hpp>

#include <numbers>

#include "data/geometry/mask_drawing.h"
#include "data/geometry/outlines.h"
#include "data/geometry/run_lengths.h"
#include "data/read/coco_file.h"
#include "engine/random.h"
#include "tasks/segment/mask_decoding.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

cv::Mat picture_of(const Mask& mask) {
  cv::Mat picture = cv::Mat::zeros(mask.grid.rows, mask.grid.columns, CV_8U);
  for (const Mask::Run& run : mask.runs) picture.row(run.row).colRange(run.begin, run.end) = 1;
  return picture;
}

Mask mask_of_picture(const cv::Mat& picture) {
  Mask mask{MaskGrid::over(picture.cols, picture.rows)};
  for (int y = 0; y < picture.rows; ++y)
    add_runs(mask, y, 0, picture.cols, [&](int x) { return picture.at<uint8_t>(y, x) != 0; });
  return mask;
}

/// Noise has parts, holes, parts in holes, and cells that touch only at their corners.
Mask noise_mask(Random& random, int width, int height) {
  const double density = random.uniform(0, 1);
  cv::Mat_<uint8_t> picture(height, width);
  for (uint8_t& cell : picture) cell = random.chance(density) ? 1 : 0;
  return mask_of_picture(picture);
}

Polygon random_star(Random& random, double side) {
  const cv::Point2d centre(random.uniform(0.3, 0.7) * side, random.uniform(0.3, 0.7) * side);
  Polygon star(5 + random.below(12));
  for (size_t i = 0; i < star.size(); ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(star.size());
    const double reach = random.uniform(0.1, 0.45) * side;
    star[i] = {static_cast<float>(centre.x + reach * std::cos(angle)),
               static_cast<float>(centre.y + reach * std::sin(angle))};
  }
  return star;
}

TEST_CASE("a polygon's mask is what filling its pixels and shrinking the picture gives") {
  constexpr int side = 120;
  Random random(0, "stars");
  for (const int ratio : {1, 2, 3, 4, 8}) {
    double area = 0;
    double differing = 0;
    for (int i = 0; i < 20; ++i) {
      const Polygon star = random_star(random, side);
      std::vector<cv::Point> dense;
      for (size_t corner = 0; corner < star.size(); ++corner) {
        const cv::Vec2f from(star[corner].data());
        const cv::Vec2f to(star[(corner + 1) % star.size()].data());
        for (int step = 0; step < 500; ++step) {
          const cv::Vec2f point = from + (to - from) * (step / 500.0);
          dense.emplace_back(cvFloor(point[0]), cvFloor(point[1]));
        }
      }
      cv::Mat filled = cv::Mat::zeros(side, side, CV_8U);
      cv::fillPoly(filled, std::vector{dense}, 255);
      cv::resize(filled, filled, {side / ratio, side / ratio});
      const cv::Mat expected = (filled > 100) / 255;
      area += cv::countNonZero(expected);
      differing +=
          cv::countNonZero(picture_of(draw_mask(star, MaskGrid::over(side, side, ratio), ratio)) != expected);
    }
    // The steps along an edge miss a few pixels that it only grazes.
    CHECK_MESSAGE(differing < 0.005 * area, "ratio ", ratio);
  }
}

TEST_CASE("the joins between a polygon's pieces are not drawn") {
  const auto square = [](float left, float top, float side) {
    return Polygon{{left, top}, {left + side, top}, {left + side, top + side}, {left, top + side}};
  };
  const Polygon joined = join_polygons({square(1.5, 1.5, 19), square(6.5, 6.5, 9), square(30.5, 2.5, 4)});
  cv::Mat expected = cv::Mat::zeros(24, 40, CV_8U);
  expected(cv::Rect(1, 1, 20, 20)) = 1;
  expected(cv::Rect(7, 7, 8, 8)) = 0;
  expected(cv::Rect(30, 2, 5, 5)) = 1;
  CHECK(draw_mask(joined, MaskGrid::over(40, 24), 1) == mask_of_picture(expected));
  CHECK(draw_mask({}, MaskGrid::over(40, 24), 1).runs.empty());
}

TEST_CASE("smaller masks cut holes in larger ones, whatever their order") {
  const auto block = [](const cv::Rect& area) {
    cv::Mat picture = cv::Mat::zeros(12, 12, CV_8U);
    picture(area) = 1;
    return mask_of_picture(picture);
  };
  std::vector masks{block({4, 4, 2, 2}), block({0, 0, 10, 10}), block({8, 8, 4, 4})};
  CHECK(shared_area(masks[1], masks[2]) == 4);
  cut_covered_parts(masks);
  CHECK(std::array{masks[0].area(), masks[1].area(), masks[2].area()} == std::array<int64_t, 3>{4, 92, 16});
}

TEST_CASE("a mask survives run lengths, their compression and outlines") {
  Random random(0, "noise");
  for (int i = 0; i < 200; ++i) {
    const ImageSize size{1 + random.below(14), 1 + random.below(14)};
    const Mask mask = noise_mask(random, size.width, size.height);
    const RunLengths lengths = runs_of(mask);
    check_runs(lengths, size);
    std::vector<uint8_t> by_column;
    for (size_t run = 0; run < lengths.size(); ++run)
      by_column.insert(by_column.end(), lengths[run], run % 2);
    CHECK(mask_of_picture(cv::Mat(size.width, size.height, CV_8U, by_column.data()).t()) == mask);
    CHECK(decompress_runs(compress_runs(lengths)) == lengths);
    CHECK(runs_of(std::array{polygon_of(mask, 0)}, size) == lengths);

    const Mask other = noise_mask(random, size.width, size.height);
    const int shared = cv::countNonZero(picture_of(mask) & picture_of(other));
    CHECK(shared_area(mask, other) == shared);
    CHECK(shared_area(lengths, runs_of(other)) == shared);
  }
}

TEST_CASE("a decoded mask is the enlarged product of coefficients and prototypes, within its box") {
  constexpr int width = 14, height = 10;
  Random random(0, "prototypes");
  for (const int count : {8, 5}) {
    cv::Mat_<float> values(width * height, count);
    std::vector<float> coefficients(count);
    for (float& value : values) value = static_cast<float>(random.uniform(-1, 1));
    for (float& value : coefficients) value = static_cast<float>(random.uniform(-1, 1));
    const Prototypes prototypes{{values[0], values.total()}, height, width, nullptr, 4};
    const cv::Mat logits = cv::Mat(values * cv::Mat(coefficients)).reshape(1, height);
    for (const int side : {4, 1, 2}) {
      const MaskGrid grid = MaskGrid::over(4 * width, 4 * height, side);
      cv::Mat enlarged;
      cv::resize(logits, enlarged, {grid.columns, grid.rows});
      // It reaches past the left and the bottom.
      const cv::Rect inside(cv::Point(0, 8 / side), cv::Point(44 / side, grid.rows));
      cv::Mat expected = cv::Mat::zeros(enlarged.size(), CV_8U);
      cv::Mat(enlarged(inside) > 0).copyTo(expected(inside));
      const Mask mask = decode_mask(coefficients, prototypes, grid_of(prototypes), {-3, 7.5, 43.5, 50}, grid);
      CHECK(mask.area() > 20);
      CHECK(mask.runs == mask_of_picture(expected).runs);
    }
  }
}

TEST_CASE("COCO's masks are read as polygons in several parts, and as run lengths in both forms") {
  const auto read = [](const std::string& segmentation) {
    const Scratch scratch;
    const std::string text =
        fmt::format(R"({{"images": [{{"id": 1, "file_name": "a.jpg", "width": 8, "height": 4}}],
        "categories": [{{"id": 1, "name": "a"}}], "annotations": [
        {{"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[0, 0, 2, 0, 2, 2]]}},
        {{"id": 2, "image_id": 1, "segmentation": {}, "category_id": 1, "bbox": [0, 0, 2, 2]}}]}})",
                    segmentation);
    const LabelScheme scheme{.classes = 1, .ids = {{"a", 0}}, .wanted = LabelKind::polygon};
    return CocoFile(scratch.write("a.json", text)).take_labels(0, scheme, {8, 4});
  };
  const RunLengths expected{5, 2, 2, 2, 13, 8};
  for (const char* form :
       {"[[1, 1, 3, 1, 3, 3, 1, 3], [6, 0, 8, 0, 8, 4, 6, 4]]",
        R"({"size": [4, 8], "counts": [5, 2, 2, 2, 13, 8]})", R"({"counts": "5220;6", "size": [4, 8]})"}) {
    INFO(form);
    LabelFile file = read(form);
    REQUIRE(file.labels.size() == 2);
    CHECK(file.labels[1] == Label{0, 4.5F / 8, 0.5F, 7.0F / 8, 1});
    for (auto& corner : file.polygons[1]) corner = {8 * corner[0], 4 * corner[1]};
    CHECK(runs_of(std::array{file.polygons[1]}, {8, 4}) == expected);
  }
  for (const auto& [form, mention] : {std::pair{R"({"size": [8, 4], "counts": [32]})", "[4, 8]"},
                                      {R"({"size": [4, 8], "counts": [5, 2]})", "add up to 7"},
                                      {R"({"size": [4, 8], "counts": [40, -8]})", "-8"},
                                      {R"({"size": [4, 8], "counts": "5 2"})", "compressed"},
                                      {R"({"size": [4, 8], "counts": [32]})", "no mask with a pixel"},
                                      {"[[0, 0, 1e30, 0, 2, 2]]", "far outside"}}) {
    const LabelFile file = read(form);
    CHECK(file.labels.size() == 1);
    REQUIRE(file.warnings.size() == 1);
    CHECK_MESSAGE(file.warnings[0].find(mention) != std::string::npos, file.warnings[0]);
    CHECK(file.warnings[0].find("a.json:4") != std::string::npos);
  }
}

}  // namespace
}  // namespace yoke
