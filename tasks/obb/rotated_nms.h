// The overlap of rotated boxes, and their non-maximum suppression.
#pragma once

#include "data/rotated_box.h"
#include "tasks/nms.h"

namespace yoke {

/// ProbIoU; see ops/detection/prob_iou.h.
double rotated_overlap(const RotatedBox& a, const RotatedBox& b);

/// Whether two boxes have a ProbIoU under 0.03 at any angles. It holds for most pairs in an image, and is
/// much quicker to tell. A box may also be the upright one around a rotated box.
inline bool are_far_apart(const BoundingBox& a, const BoundingBox& b) {
  const auto squared = [](double x, double y) { return x * x + y * y; };
  return squared(a.centre_x() - b.centre_x(), a.centre_y() - b.centre_y()) >
         squared(a.width(), a.height()) + squared(b.width(), b.height());
}

/// Fast NMS (arXiv:1904.02689) by ProbIoU, as Ultralytics has it: a box is dropped if it overlaps any better
/// one of its class, even one that was dropped itself. The candidates' only extra is their angle. The result
/// is in order of falling score.
std::vector<Detection> suppress_rotated(const Candidates& candidates, const NmsSettings& settings);

}  // namespace yoke
