#pragma once

#include <memory>

#include "data/read/keypoint_layout.h"

namespace yoke {

class CocoShapes;

/// Adds `keypoints` to COCO's results, and gives the ten numbers of its keypoint benchmark.
std::shared_ptr<CocoShapes> coco_keypoints(const KeypointLayout& layout);

}  // namespace yoke
