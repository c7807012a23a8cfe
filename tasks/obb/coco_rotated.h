#pragma once

#include <memory>

namespace yoke {

class CocoShapes;

/// COCO's metrics with ProbIoU in place of IoU, and results that have Ultralytics' `rbox` and `poly`.
std::shared_ptr<CocoShapes> coco_rotated_boxes();

}  // namespace yoke
