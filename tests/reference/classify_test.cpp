#include "data/read/image_file.h"
#include "graph/shipped.h"
#include "infer/predictor.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

fs::path classify_reference() {
  return shared_folder() / "reference/ultralytics-8.4.190";
}

TEST_CASE("the built-in classifiers have upstream's tensors") {
  int checked = 0;
  for (const Json& expected : read_json(classify_reference() / "models.json")) {
    std::string name = fs::path(expected["model"].get<std::string>()).stem();
    if (name != "yolov8-cls" && name != "yolo11-cls") continue;
    name.insert(name.find('-'), expected["scale"].get<std::string>());
    INFO(name);
    const Model model{ModelFile(find_model_file(name))};
    CHECK(model.parameters() == expected["parameters"].get<int64_t>());
    CHECK(std::ssize(model.layout().entries()) == expected["state_dict_entries"].get<int64_t>());
    ++checked;
  }
  CHECK(checked == 4);
}

TEST_CASE("a classifier's checkpoint gives upstream's probabilities for a photo, alone and in an ensemble") {
  const fs::path folder = classify_reference() / "checkpoints";
  const Json expected = read_json(folder / "yolo11-cls-narrow.json")["predict"][0];
  const std::vector<cv::Mat> photos{read_image(folder / expected["image"].get<std::string>())};
  const int side = expected["settings"]["imgsz"];
  for (const size_t copies : {1, 2}) {
    Predictor predictor({.weights = std::vector(copies, folder / "yolo11-cls-narrow-stripped.pt")}, cpu());
    const Instances found = predictor.predict(photos, ImageSize{side, side})[0];
    CHECK(found.classes == std::vector{0, 2, 1});
    for (size_t i = 0; i < found.size(); ++i)
      CHECK(std::abs(found.scores[i] - expected["probabilities"][found.classes[i]].get<double>()) < 1e-3);
  }
}

}  // namespace
}  // namespace yoke
