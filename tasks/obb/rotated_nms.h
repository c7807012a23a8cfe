// The overlap of rotated boxes, and their non-maximum suppression.
#pragma once

#include "data/rotated_box.h"
#include "tasks/nms.h"

namespace yoke {

/// ProbIoU; see ops/detection/prob_iou.h.
double rotated_overlap(const RotatedBox& a, const RotatedBox& b);

/// Fast NMS (arXiv:1904.02689) by ProbIoU, as Ultralytics has it: a box is dropped if it overlaps any better
/// one of its class, even one that was dropped itself. The candidates' only extra is their angle. The result
/// is in order of falling score.
std::vector<Detection> suppress_rotated(const Candidates& candidates, const NmsSettings& settings);

}  // namespace yoke
