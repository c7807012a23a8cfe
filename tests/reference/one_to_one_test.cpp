#include "data/read/image_file.h"
#include "infer/predictor.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("both heads of YOLO26 and YOLOv10 find the boxes that upstream's do") {
  const fs::path folder = shared_folder() / "reference/ultralytics-8.4.190/checkpoints";
  const std::array images{read_image(folder / "image.png")};
  for (const std::string name : {"yolo26-narrow", "yolov10-narrow"}) {
    const Json cases = read_json(folder / (name + ".json"))["predict"];
    REQUIRE(cases.size() == 2);
    for (const Json& expected : cases) {
      const Json& settings = expected["settings"];
      INFO(name, " ", settings["head"].get<std::string>());
      PredictorOptions options{.weights = {folder / (name + "-stripped.pt")},
                               .model = {.nms_free = settings["head"] == "one2one"}};
      if (!options.model.nms_free) options.nms.iou = settings["iou"].get<float>();
      const Instances found = Predictor(options, cpu()).predict(images, ImageSize{160, 160})[0];
      REQUIRE(found.size() == expected["detections"].size());
      for (size_t i = 0; i < found.size(); ++i) {
        const Doubles row = expected["detections"][i];
        const BoundingBox& box = found.boxes[i];
        CHECK(std::max({std::abs(box.left - row[0]), std::abs(box.top - row[1]), std::abs(box.right - row[2]),
                        std::abs(box.bottom - row[3])}) < 0.05);
        CHECK(std::abs(found.scores[i] - row[4]) < 1e-3);
        CHECK(found.classes[i] == row[5]);
      }
    }
  }
}

}  // namespace
}  // namespace yoke
