// Ultralytics' two ways of taking objects from a second picture. All labels are in the frame's pixels.
#pragma once

#include "data/augment/scene.h"

namespace yoke {

/// Pastes a fraction of the polygons of `source` into the same places of `picture`; see `least_hiding`.
void paste_objects(const Picture& source, double fraction, Picture& picture);

/// CutMix (Yun et al., 2019) for objects. Draws an area that touches none of `labels`, and adds to them what
/// it shows of the `other` picture's. Returns an empty area, and changes nothing, if it finds no such area or
/// that shows no object. `keeps_angles` is as in `Augmentation`.
cv::Rect cut_mix(Instances other, cv::Size frame, bool keeps_angles, Random& random, Instances& labels);

}  // namespace yoke
