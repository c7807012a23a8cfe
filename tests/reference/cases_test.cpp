#include <opencv2/core.hpp>

#include "data/images.h"
#include "data/scan.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// Each box covers a bright rectangle on a dark picture: yellow for class 0, cyan for class 1.
void check_boxes_land(const Example& example) {
  const cv::Mat image = read_image(example.image);
  REQUIRE(image.size() == cv::Size(example.width, example.height));
  cv::Mat outside(image.size(), CV_8U, 1);
  for (const Label& label : example.labels) {
    const cv::Point2f centre(label.x * image.cols, label.y * image.rows);
    const cv::Point2f half(label.width * image.cols / 2, label.height * image.rows / 2);
    const cv::Rect box(cv::Point(centre - half), cv::Point(centre + half));
    const cv::Scalar inside = cv::mean(image(box));
    CHECK(inside[1] > 200);
    if (inside[0] != inside[2]) CHECK((inside[2] > inside[0]) == (label.class_id == 0));
    outside(box).setTo(0);
  }
  CHECK(cv::mean(image, outside)[1] < 90);
}

TEST_CASE("datasets as people save them give their expected outcomes") {
  int cases = 0;
  for (const fs::path& folder : fs::directory_iterator(shared_folder() / "cases")) {
    if (!is_directory(folder)) continue;
    INFO(folder.string());
    ++cases;
    const Json expected = read_json(folder / "expect.json");
    const std::vector<std::string> mentions = expected["mentions"];
    std::vector<std::string> warnings;
    const auto load = [&] {
      const DatasetFile dataset(folder / "data.yaml");
      CHECK(expected.value("names", dataset.names()) == dataset.names());
      for (const std::string split : {"train", "val"}) {
        const Split examples = scan_split(dataset, split, ThreadPool(), warnings);
        if (expected["outcome"] == "error") continue;
        CHECK(examples.size() == expected[split + "_images"].get<size_t>());
        CHECK(count_boxes(examples) == expected[split + "_boxes"].get<int64_t>());
        for (const Example& example : examples) check_boxes_land(example);
      }
    };
    if (expected["outcome"] == "error") {
      check_refused(load, mentions);
      continue;
    }
    load();
    REQUIRE(warnings.size() == (mentions.empty() ? 0 : 1));
    for (const std::string& mention : mentions) CHECK(warnings[0].find(mention) != std::string::npos);
  }
  CHECK(cases > 60);
}

}  // namespace
}  // namespace yoke
