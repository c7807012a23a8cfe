// How a tracker compares boxes, and finds those that touch.
#pragma once

#include <algorithm>

#include "data/rotated_box.h"
#include "ops/detection/prob_iou.h"

namespace yoke {

/// A detection, or a track's predicted place.
struct TrackedShape {
  RotatedBox box;
  BoundingBox bounds;

  TrackedShape(const RotatedBox& own, double scale)
      : box{own.x, own.y, own.width * scale, own.height * scale, own.angle}, bounds(box.bounds()) {}

  /// ProbIoU, as in the NMS of rotated boxes.
  double rotated_overlap(const TrackedShape& other) const { return prob_iou(gaussian(), other.gaussian()); }
  Gaussian<double> gaussian() const {
    return Gaussian<double>({{box.x, box.y, box.width, box.height}, Rotation<double>::by(box.angle)});
  }
};

/// Some of a frame's detections. They are sorted from left to right, so a search visits only one strip of the
/// image.
class DetectionShapes {
 public:
  DetectionShapes(const Instances& found, std::span<const int> detections, double scale = 1) {
    for (const int detection : detections) {
      entries_.push_back({{RotatedBox::of(found, detection), scale}, detection});
      widest_ = std::max(widest_, entries_.back().shape.bounds.width());
    }
    std::ranges::sort(entries_, {}, [](const Entry& one) { return std::pair(one.left(), one.detection); });
  }

  /// Calls `visit(detection, shape)` for each whose bounds overlap `area`.
  template <class Visit>
  void for_each_touching(const BoundingBox& area, const Visit& visit) const {
    for (auto at = std::ranges::lower_bound(entries_, area.left - widest_, {}, &Entry::left);
         at != entries_.end() && at->left() < area.right; ++at) {
      if (shared_area(area, at->shape.bounds) > 0) visit(at->detection, at->shape);
    }
  }

  /// The most that `area` has in common with one of them, as a fraction of the smaller of the two.
  double largest_share_with(const BoundingBox& area) const {
    double largest = 0;
    for_each_touching(area, [&](int /*detection*/, const TrackedShape& shape) {
      largest =
          std::max(largest, shared_area(area, shape.bounds) / std::min(area.area(), shape.bounds.area()));
    });
    return largest;
  }

 private:
  struct Entry {
    TrackedShape shape;
    int detection;

    double left() const { return shape.bounds.left; }
  };

  static double shared_area(const BoundingBox& a, const BoundingBox& b) {
    return std::max(0.0, std::min(a.right, b.right) - std::max(a.left, b.left)) *
           std::max(0.0, std::min(a.bottom, b.bottom) - std::max(a.top, b.top));
  }

  std::vector<Entry> entries_;
  double widest_ = 0;
};

}  // namespace yoke
