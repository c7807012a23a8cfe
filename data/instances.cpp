#include "data/instances.h"

#include "data/geometry/contour.h"
#include "data/rotated_box.h"

namespace yoke {
namespace {

BoundingBox box_of_label(const Label& label) {
  return BoundingBox::around(label.x, label.y, label.width, label.height);
}

}  // namespace

Instances Instances::of(std::span<const Label> labels) {
  Instances objects;
  objects.classes.reserve(labels.size());
  objects.boxes.reserve(labels.size());
  for (const Label& label : labels) {
    objects.classes.push_back(label.class_id);
    objects.boxes.push_back(box_of_label(label));
  }
  return objects;
}

Label Instances::label(size_t index, double width, double height) const {
  const BoundingBox& box = boxes[index];
  return {classes[index], static_cast<float>(box.centre_x() / width),
          static_cast<float>(box.centre_y() / height), static_cast<float>(box.width() / width),
          static_cast<float>(box.height() / height)};
}

void Instances::add(int class_id, const BoundingBox& box, Polygon polygon) {
  classes.push_back(class_id);
  boxes.push_back(box);
  if (!polygon.empty()) {
    polygons.resize(size());
    polygons.back() = std::move(polygon);
  }
  const auto fill = [count = size()](auto& list) {
    if (!list.empty()) list.resize(count);
  };
  for_each_list(fill, *this);
}

void Instances::append(const Instances& other) {
  const size_t own_count = size();
  const auto join = [&](auto& own, const auto& added) {
    if (own.empty() && added.empty()) return;
    own.resize(own_count);
    own.insert(own.end(), added.begin(), added.end());
    own.resize(own_count + other.size());
  };
  for_each_list(join, *this, other);
  unlabelled.insert(unlabelled.end(), other.unlabelled.begin(), other.unlabelled.end());
}

void Instances::normalize(double width, double height) {
  move_points([&](double x, double y) { return Position{x / width, y / height}; });
  for (size_t i = 0; i < size(); ++i) boxes[i] = box_of_label(label(i, width, height));
}

void Instances::clip(double width, double height) {
  if (angles.empty()) {
    for (BoundingBox& box : boxes) {
      box = {std::clamp(box.left, 0.0, width), std::clamp(box.top, 0.0, height),
             std::clamp(box.right, 0.0, width), std::clamp(box.bottom, 0.0, height)};
    }
  }
  const std::array<HalfPlane, 4> image = half_planes_of({0, 0, width, height});
  for (Polygon& polygon : polygons) polygon = to_polygon(clipped(to_contour(polygon), image));
  for (std::vector<Keypoint>& points : keypoints) {
    for (Keypoint& point : points) {
      const Keypoint inside{std::clamp(point.x, 0.0F, static_cast<float>(width)),
                            std::clamp(point.y, 0.0F, static_cast<float>(height)), point.visibility};
      if (!scores.empty()) point = inside;
      if (point != inside) point.visibility = 0;
    }
  }
}

void Instances::keep_where(const std::vector<bool>& mask) {
  const auto filter = [&](auto& list) {
    std::remove_reference_t<decltype(list)> kept;
    for (size_t i = 0; i < list.size(); ++i) {
      if (mask[i]) kept.push_back(std::move(list[i]));
    }
    list = std::move(kept);
  };
  for_each_list(filter, *this);
}

bool is_excused(const Instances& ground_truth, const Instances& predictions, size_t predicted) {
  using Cause = UnlabelledRegion::Cause;
  return std::ranges::any_of(ground_truth.unlabelled, [&](const UnlabelledRegion& region) {
    if (region.cause == Cause::difficult || !region.hides(predictions.classes[predicted])) return false;
    if (region.cause == Cause::source) return true;
    const BoundingBox box = predictions.angles.empty() ? predictions.boxes[predicted]
                                                       : RotatedBox::of(predictions, predicted).bounds();
    const BoundingBox area = region.bounds();
    const double width = std::min(box.right, area.right) - std::max(box.left, area.left);
    const double height = std::min(box.bottom, area.bottom) - std::max(box.top, area.top);
    return width > 0 && height > 0 && 2 * width * height >= box.area();
  });
}

}  // namespace yoke
