#include "tasks/pose/coco_keypoints.h"

#include <deque>

#include "tasks/detect/coco_shapes.h"
#include "tasks/pose/similarity.h"

namespace yoke {
namespace {

class CocoKeypoints : public CocoShapes {
 public:
  explicit CocoKeypoints(std::vector<double> sigmas) : sigmas_(std::move(sigmas)) {}

  std::string group() const override { return "pose"; }

  const CocoProtocol& protocol() const override {
    using Size = CocoNumber::Size;
    static const CocoProtocol keypoints{20,
                                        {{.name = "AP"},
                                         {.name = "AP50", .threshold = 0},
                                         {.name = "AP75", .threshold = 5},
                                         {.name = "AP_medium", .size = Size::medium},
                                         {.name = "AP_large", .size = Size::large},
                                         {.name = "AR", .is_recall = true},
                                         {.name = "AR50", .is_recall = true, .threshold = 0},
                                         {.name = "AR75", .is_recall = true, .threshold = 5},
                                         {.name = "AR_medium", .is_recall = true, .size = Size::medium},
                                         {.name = "AR_large", .is_recall = true, .size = Size::large}}};
    return keypoints;
  }

  void add_annotation(const CocoFile::Annotation& annotation, ImageSize /*size*/,
                      CocoGroundTruth& truth) override {
    std::vector<Keypoint> points(sigmas_.size());
    const std::vector<float>& numbers = annotation.keypoints;
    for (size_t k = 0; k < std::min(points.size(), numbers.size() / 3); ++k)
      points[k] = {numbers[3 * k], numbers[3 * k + 1], numbers[3 * k + 2]};
    add_object(std::move(points), annotation.area.value_or(mask_area_per_box_area * truth.area), truth);
  }

  void add_label(const Instances& labels, size_t index, const Example& example,
                 CocoGroundTruth& truth) override {
    add_object(in_frame_of_labels(labels.keypoints[index], example), mask_area_per_box_area * truth.area,
               truth);
  }

  void add_detection(const Instances& found, size_t index, const Example& example,
                     CocoDetection& detection) override {
    detection.shape = static_cast<int>(predicted_.size());
    for (Keypoint& point : predicted_.emplace_back(in_frame_of_labels(found.keypoints[index], example))) {
      for (float* value : {&point.x, &point.y, &point.visibility})
        *value = static_cast<float>(std::round(*value * 1e3) / 1e3);
    }
  }

  double similarity(const CocoDetection& detection, const CocoGroundTruth& truth) const override {
    const Object& object = labelled_[truth.shape];
    const CocoBox& box = truth.box;
    return keypoint_similarity(predicted_[detection.shape], object.points,
                               {box.left, box.top, box.left + box.width, box.top + box.height}, object.area,
                               sigmas_);
  }

  std::string json_members(const CocoDetection& detection) const override {
    std::string text = R"("keypoints": [)";
    const char* separator = "";
    for (const auto& [x, y, confidence] : predicted_[detection.shape])
      fmt::format_to(std::back_inserter(text), "{}{}, {}, {}", std::exchange(separator, ", "), x, y,
                     confidence);
    return text + "]";
  }

  size_t detection_bytes() const override { return keypoint_list_bytes(sigmas_.size()); }

 private:
  struct Object {
    std::vector<Keypoint> points;
    double area;
  };

  static std::vector<Keypoint> in_frame_of_labels(std::vector<Keypoint> points, const Example& example) {
    for (Keypoint& point : points) {
      const auto [x, y] = in_label_frame({point.x, point.y}, example);
      point = {x, y, point.visibility};
    }
    return points;
  }

  void add_object(std::vector<Keypoint> points, double area, CocoGroundTruth& truth) {
    truth.shape = static_cast<int>(labelled_.size());
    truth.is_difficult = !has_visible_keypoint(points);
    labelled_.push_back({std::move(points), area});
  }

  std::vector<double> sigmas_;
  std::vector<Object> labelled_;
  /// A deque never holds much more room than it uses.
  std::deque<std::vector<Keypoint>> predicted_;
};

}  // namespace

std::shared_ptr<CocoShapes> coco_keypoints(const KeypointLayout& layout) {
  return std::make_shared<CocoKeypoints>(layout.sigmas);
}

}  // namespace yoke
