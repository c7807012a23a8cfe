#pragma once

#include <memory>

#include "tasks/detect/coco_shapes.h"

namespace yoke {

/// Masks for COCO's results files and its "segm" metrics. They are compared at the image's own resolution.
std::shared_ptr<CocoShapes> make_coco_masks();

}  // namespace yoke
