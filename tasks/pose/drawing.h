#pragma once

#include <span>

#include "tasks/canvas.h"

namespace yoke {

/// Draws the keypoints of one object that are labelled as visible, or predicted to be. Seventeen are taken to
/// be COCO's, and are joined by its skeleton.
void draw_keypoints(std::span<const Keypoint> points, Canvas& canvas);

}  // namespace yoke
