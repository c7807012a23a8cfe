// Rotated boxes, which Ultralytics calls oriented bounding boxes (OBB).
//
// A label is a polygon, usually of four corners, since a polygon passes through augmentation and
// normalisation unharmed. It becomes its smallest enclosing rectangle only where it is in pixels. A
// prediction is a box and an angle. `RotatedBox::of` reads both forms.
#include "tasks/detect/task.h"

#include <numbers>
#include <utility>

#include "data/letterbox.h"
#include "data/scan.h"
#include "engine/random.h"
#include "tasks/average_precision.h"
#include "tasks/obb/coco_rotated.h"
#include "tasks/obb/rotated_nms.h"

namespace yoke {
namespace {

/// In the network's pixels. A thinner target has an unsteady gradient, so the loss does not get it.
constexpr double thinnest_target = 2;

/// One image's labels as boxes and angles. A box's width is a fraction of the image's width and its height of
/// the image's height, whatever its angle.
Instances rotated_targets(const Instances& labels, ImageSize image) {
  Instances in_pixels = labels;
  for (Polygon& polygon : in_pixels.polygons) {
    for (auto& [x, y] : polygon) {
      x *= static_cast<float>(image.width);
      y *= static_cast<float>(image.height);
    }
  }
  for (BoundingBox& box : in_pixels.boxes)
    box = {box.left * image.width, box.top * image.height, box.right * image.width,
           box.bottom * image.height};

  Instances targets;
  for (size_t i = 0; i < labels.size(); ++i) {
    const RotatedBox box = RotatedBox::of(in_pixels, i);
    if (std::min(box.width, box.height) < thinnest_target) continue;
    targets.classes.push_back(labels.classes[i]);
    targets.boxes.push_back(BoundingBox::around(box.x / image.width, box.y / image.height,
                                                box.width / image.width, box.height / image.height));
    targets.angles.push_back(static_cast<float>(box.angle));
  }
  return targets;
}

double nearby_overlap(const Instances& predictions, size_t predicted, const Instances& labels,
                      size_t labelled) {
  if (are_far_apart(predictions.boxes[predicted], labels.boxes[labelled])) return 0;
  return rotated_overlap(RotatedBox::of(predictions, predicted), RotatedBox::of(labels, labelled));
}

class RotatedBoxTask : public DetectionTask {
 public:
  Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                   std::vector<std::string>& warnings) const override {
    return scan_split(dataset, split, threads, warnings, LabelKind::rotated_box);
  }

  Augmentation augmentation(Augmentation requested) const override {
    requested.keeps_polygons = true;
    requested.keeps_angles = true;
    return requested;
  }

  /// Adds "rotations", which ops/detection/point_boxes.h describes.
  NamedTensors encode_targets(std::span<const Instances> labels, const TargetFormat& format) const override {
    std::vector<Instances> targets;
    std::vector<double> rotations;
    for (const Instances& own : labels) {
      for (const double angle : targets.emplace_back(rotated_targets(own, format.image)).angles)
        rotations.insert(rotations.end(), {std::cos(angle), std::sin(angle)});
    }
    NamedTensors tensors = DetectionTask::encode_targets(targets, format);
    tensors["rotations"] = HostTensor({format.dtype, {std::ssize(rotations) / 2, 2}}, rotations);
    return tensors;
  }

  void invent_labels(Instances& boxes, const ModelFile& /*model*/, Random& random) const override {
    boxes.angles.resize(boxes.size());
    for (float& angle : boxes.angles)
      angle = static_cast<float>(random.uniform(-0.25, 0.75) * std::numbers::pi);
  }

  Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const override {
    const std::vector<Detection> kept = suppress_rotated(candidates, settings);
    Instances objects = instances_of(kept);
    for (const Detection& detection : kept) objects.angles.push_back(candidates.extras(detection)[0]);
    return objects;
  }

  // Rounding the scaled image's sides gives its two axes slightly different scales. As in Ultralytics, a
  // box's width takes that of x and its height that of y, whatever its angle.
  Instances postprocess_for_image(const Candidates& candidates, const NmsSettings& settings,
                                  const Letterbox& letterbox) const override {
    Instances objects = postprocess(candidates, settings);
    auto angles = std::exchange(objects.angles, {});
    letterbox.unclipped().to_image(objects);
    objects.angles = std::move(angles);
    return objects;
  }

  bool merges_views() const override { return false; }

  Protocol protocol(Protocol family) const override {
    family.scoring.confidence = 0.01F;
    return family;
  }

  MetricList metrics(int classes) const override {
    MetricList all;
    all.push_back(std::make_unique<AveragePrecision>(
        classes, [](const auto&... pair) { return nearby_overlap(pair...); }));
    return all;
  }

  std::shared_ptr<CocoShapes> coco_shapes(const Split& /*examples*/) const override {
    return coco_rotated_boxes();
  }

  void draw(const Instances& objects, Canvas& canvas) const override {
    std::vector<Polygon> outlines;
    for (size_t i = 0; i < objects.size(); ++i)
      canvas.outline(outlines.emplace_back(RotatedBox::of(objects, i).polygon()), objects.classes[i]);
    // Captions go over every line, and those of the best predictions go on top.
    for (size_t i = objects.size(); i-- > 0;) {
      // Of a nearly upright box's two top corners, the left one.
      const auto [x, y] = std::ranges::min(outlines[i], {}, [](const auto& at) { return at[1] + at[0] / 8; });
      canvas.caption({x, y, x, y}, objects, i);
    }
  }

  ObjectGeometry geometry(const Instances& objects, size_t index) const override {
    const RotatedBox box = RotatedBox::of(objects, index);
    return {box.bounds(), box};
  }

  double overlap(const Instances& predictions, size_t predicted, const Instances& labels,
                 size_t labelled) const override {
    return nearby_overlap(predictions, predicted, labels, labelled);
  }

  std::vector<double> label_values(const Instances& objects, size_t index, ImageSides image) const override {
    std::vector<double> values;
    for (const Position& corner : RotatedBox::of(objects, index).corners())
      values.insert(values.end(), {corner.x / image.width, corner.y / image.height});
    return values;
  }
};

const RegisterTask<RotatedBoxTask> rotated_box_task("obb");

}  // namespace
}  // namespace yoke
