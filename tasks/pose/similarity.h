// Object keypoint similarity (OKS), which takes the place of IoU when keypoints are scored.
#pragma once

#include <span>
#include <vector>

#include "data/instances.h"

namespace yoke {

/// COCO measures an object by the area of its mask. Where there is only a box, this fraction of it stands in.
constexpr double mask_area_per_box_area = 0.53;

/// What one object's keypoints take, with the allocator's own bytes.
constexpr size_t keypoint_list_bytes(size_t count) {
  return sizeof(std::vector<Keypoint>) + 16 + count * sizeof(Keypoint);
}

bool has_visible_keypoint(std::span<const Keypoint> labelled);

/// The mean over the visible keypoints of exp(-distance^2 / (8 sigma^2 area)). If the object has none, all
/// count, by their distance from its box grown by its own size on each side. COCO's metrics use that to
/// ignore the predictions of such an object.
double keypoint_similarity(std::span<const Keypoint> predicted, std::span<const Keypoint> labelled,
                           const BoundingBox& box, double area, std::span<const double> sigmas);

}  // namespace yoke
