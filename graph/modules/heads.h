#pragma once
// What the heads of all families share.

#include "graph/modules.h"

namespace yoke {

/// Enters `x`'s size and stride into the model's grid.
AnchorGrid::Level& measure_level(const Scope& scope, Value x, int level, int levels);
/// After every level has been measured. For each level, `anchors` has widths and heights in turn, in pixels.
void declare_anchors(const Scope& scope, const std::vector<std::vector<double>>& anchors);
/// The convolution that gives a level's logits.
Value predict(const Scope& scope, Value x, int level, const ConvSettings& settings = {});

/// The anchor-free head, with a branch for boxes and one for classes.
Value point_head(const Layer& layer);

}  // namespace yoke
