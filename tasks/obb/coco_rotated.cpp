#include "tasks/obb/coco_rotated.h"

#include <fmt/ranges.h>

#include <deque>

#include "tasks/detect/coco_shapes.h"
#include "tasks/obb/rotated_nms.h"

namespace yoke {
namespace {

double in_thousandths(double value) {
  return std::round(value * 1e3) / 1e3;
}

RotatedBox rotated_in_label_frame(const RotatedBox& box, const Example& example) {
  const Polygon shown = box.polygon();
  Polygon corners = shown;
  for (auto& corner : corners) corner = in_label_frame(corner, example);
  return corners == shown ? box : RotatedBox::enclosing(corners);
}

class CocoRotatedBoxes : public CocoShapes {
 public:
  std::string group() const override { return ""; }
  bool has_upright_boxes() const override { return false; }

  void add_annotation(const CocoFile::Annotation& annotation, ImageSize /*size*/,
                      CocoGroundTruth& truth) override {
    const auto [left, top, width, height] = truth.box;
    add_truth(annotation.outline.empty() ? RotatedBox{left + width / 2, top + height / 2, width, height}
                                         : RotatedBox::enclosing(annotation.outline),
              truth);
  }

  void add_label(const Instances& labels, size_t index, const Example& example,
                 CocoGroundTruth& truth) override {
    add_truth(rotated_in_label_frame(RotatedBox::of(labels, index), example), truth);
  }

  void add_detection(const Instances& found, size_t index, const Example& example,
                     CocoDetection& detection) override {
    RotatedBox box = rotated_in_label_frame(RotatedBox::of(found, index), example);
    for (double* value : {&box.x, &box.y, &box.width, &box.height, &box.angle})
      *value = in_thousandths(*value);
    const BoundingBox bounds = box.bounds();
    detection.box = {in_thousandths(bounds.left), in_thousandths(bounds.top), in_thousandths(bounds.width()),
                     in_thousandths(bounds.height())};
    detection.shape = keep(box);
  }

  double similarity(const CocoDetection& detection, const CocoGroundTruth& truth) const override {
    const RotatedBox& a = boxes_[detection.shape];
    const RotatedBox& b = boxes_[truth.shape];
    const auto unturned = [](const RotatedBox& box) {
      return BoundingBox::around(box.x, box.y, box.width, box.height);
    };
    return are_far_apart(unturned(a), unturned(b)) ? 0 : rotated_overlap(a, b);
  }

  std::string json_members(const CocoDetection& detection) const override {
    const RotatedBox& box = boxes_[detection.shape];
    std::vector<double> corners;
    for (const auto& [x, y] : box.corners())
      corners.insert(corners.end(), {in_thousandths(x), in_thousandths(y)});
    return fmt::format(R"("rbox": [{}, {}, {}, {}, {}], "poly": [{}])", box.x, box.y, box.width, box.height,
                       box.angle, fmt::join(corners, ", "));
  }

  size_t detection_bytes() const override { return sizeof(RotatedBox); }

 private:
  int keep(const RotatedBox& box) {
    boxes_.push_back(box);
    return static_cast<int>(boxes_.size()) - 1;
  }
  void add_truth(const RotatedBox& box, CocoGroundTruth& truth) {
    truth.area = box.width * box.height;
    truth.shape = keep(box);
  }

  /// A deque never holds much more room than it uses.
  std::deque<RotatedBox> boxes_;
};

}  // namespace

std::shared_ptr<CocoShapes> coco_rotated_boxes() {
  return std::make_shared<CocoRotatedBoxes>();
}

}  // namespace yoke
