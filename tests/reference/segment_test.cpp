#include "data/geometry/mask_drawing.h"
#include "data/read/image_file.h"
#include "infer/predictor.h"
#include "tasks/detect/coco_shapes.h"
#include "tests/reference/predictions.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

fs::path segment_fixture(const char* name) {
  return shared_folder() / "reference/ultralytics-8.4.190" / name;
}

/// The pixel at (x, y) is `pixels[x * x_step + y * y_step]`.
Mask mask_of_bytes(const uint8_t* pixels, ImageSize size, int x_step, int y_step) {
  Mask mask{MaskGrid::over(size.width, size.height)};
  for (int y = 0; y < size.height; ++y)
    add_runs(mask, y, 0, size.width, [&](int x) { return pixels[x * x_step + y * y_step] != 0; });
  return mask;
}

void add_coco_object(const Json& object, Instances& objects) {
  const Json& rle = object["segmentation"];
  const ImageSize size{rle["size"][1], rle["size"][0]};
  std::vector<uint8_t> pixels;
  for (int i = 0; const uint32_t length : decompress_runs(rle["counts"].get<std::string>()))
    pixels.insert(pixels.end(), length, i++ % 2);
  const Doubles box = object["bbox"];
  objects.classes.push_back(object["category_id"]);
  objects.boxes.push_back({box[0], box[1], box[0] + box[2], box[1] + box[3]});
  objects.masks.push_back(mask_of_bytes(pixels.data(), size, size.height, 1));
  if (object.contains("score")) objects.scores.push_back(object["score"]);
}

void check_predicted_masks(const std::string& name, const Json& expected) {
  INFO(name, " ", expected["settings"].dump());
  const fs::path folder = segment_fixture("checkpoints");
  const HostTensor masks = Safetensors::read(folder / (name + ".safetensors")).tensors.at(expected["masks"]);
  Predictor predictor = predictor_for(folder / (name + "-stripped.pt"), expected, cpu());
  const Instances found = predictor.predict(std::array{read_image(segment_fixture("checkpoints/image.png"))},
                                            ImageSize{160, 160})[0];
  REQUIRE(found.size() == expected["detections"].size());
  for (size_t i = 0; i < found.size(); ++i) {
    const Doubles row = expected["detections"][i];
    const BoundingBox& box = found.boxes[i];
    CHECK(std::max({std::abs(box.left - row[0]), std::abs(box.top - row[1]), std::abs(box.right - row[2]),
                    std::abs(box.bottom - row[3])}) < 0.05);
    CHECK(std::abs(found.scores[i] - row[4]) < 1e-3);
    CHECK(found.classes[i] == row[5]);
    const Mask theirs = mask_of_bytes(&masks.as<uint8_t>()[i * 128 * 160], {160, 128}, 1, 160);
    const int64_t differing = theirs.area() + found.masks[i].area() - 2 * shared_area(theirs, found.masks[i]);
    CHECK(100 * differing <= theirs.area());
  }
}

TEST_CASE("segmentation checkpoints predict upstream's masks") {
  for (const std::string name : {"yolov8-seg-narrow", "yolo26-seg-narrow"}) {
    const Json fixture = read_json(segment_fixture("checkpoints") / (name + ".json"));
    for (const Json& expected : fixture.at("predict")) check_predicted_masks(name, expected);
  }
}

TEST_CASE("the metrics of stored masks match Ultralytics' and pycocotools'") {
  const Json expected = read_json(segment_fixture("eval/masks.json"));
  const Json labels = read_json(segment_fixture("eval/masks-ground-truth.json"));
  const Json detections = read_json(segment_fixture("eval/masks-detections.json"));
  std::map<int, std::pair<Instances, Instances>> images;
  for (const Json& object : detections) add_coco_object(object, images[object["image_id"]].first);
  for (const Json& object : labels["annotations"]) add_coco_object(object, images[object["image_id"]].second);

  const Task& task = task_named("segment");
  const MetricList metrics = following(protocol_of(ultralytics_dialect).scores, task.metrics(3));
  for (const auto& [id, image] : images) {
    for (const auto& metric : metrics) metric->update(image.first, image.second);
  }
  const MetricValues values = compute_metrics(metrics).values;
  for (const auto& [ours, theirs] :
       {std::pair{"precision", "precision"}, {"recall", "recall"}, {"map50", "mAP50"}, {"map", "mAP50_95"}}) {
    CHECK(std::abs(values.value_of(ours) - expected["ultralytics"]["box"][theirs].get<double>()) < 1e-5);
    CHECK(std::abs(values.value_of(fmt::format("mask_{}", ours)) -
                   expected["ultralytics"]["mask"][theirs].get<double>()) < 1e-5);
  }

  const std::shared_ptr<CocoShapes> shapes = task.coco_shapes({});
  std::vector<CocoImage> scored;
  for (const CocoFile::Image& image : CocoFile(segment_fixture("eval/masks-ground-truth.json")).images) {
    CocoImage& own = scored.emplace_back();
    for (const CocoFile::Annotation& annotation : image.annotations) {
      own.ground_truths.push_back({{}, static_cast<int>(annotation.category), annotation.area.value()});
      shapes->add_annotation(annotation, image.size, own.ground_truths.back());
    }
    const Instances& found = images[std::stoi(image.id)].first;
    for (size_t i = 0; i < found.size(); ++i) {
      // The fixture's results have no boxes, so pycocotools has sorted them into sizes by their masks' areas.
      own.detections.push_back(
          {{0, 0, static_cast<double>(found.masks[i].area()), 1}, found.classes[i], found.scores[i]});
      shapes->add_detection(found, i, {{}, image.size.width, image.size.height, {}}, own.detections.back());
    }
  }
  const CocoMetrics ours = coco_metrics(scored, 3, ThreadPool(1), shapes->protocol(),
                                        std::bind_front(&CocoShapes::similarity, shapes.get()));
  for (size_t i = 0; const char* name :
                     {"AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"})
    CHECK_MESSAGE(std::abs(ours.at(i++).value - expected["pycocotools"]["segm"][name].get<double>()) < 1e-6,
                  name);
}

TEST_CASE("COCO's polygons are drawn and compressed as pycocotools does it") {
  std::map<int64_t, std::string> expected;
  const Json drawn = read_json(segment_fixture("eval/masks-ground-truth.json"));
  for (const Json& object : drawn["annotations"]) expected[object["id"]] = object["segmentation"]["counts"];
  for (const CocoFile::Image& image :
       CocoFile(shared_folder() / "data/coco-people/annotations/instances_val.json").images) {
    for (const CocoFile::Annotation& annotation : image.annotations) {
      if (const auto counts = expected.extract(annotation.id))
        CHECK(compress_runs(runs_of(annotation.parts(), image.size)) == counts.mapped());
    }
  }
  CHECK(expected.empty());
}

}  // namespace
}  // namespace yoke
