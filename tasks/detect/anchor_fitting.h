#pragma once

#include "data/dataset.h"
#include "graph/model.h"

namespace yoke {

/// Widths and heights in turn; empty if state dicts hold none.
std::vector<double> anchors_in_pixels(const Model& model, const StateDict& state);

/// Tells the user if the anchors in `state`, which stay since a head was trained with them, match badly.
void review_kept_anchors(const Model& model, const Split& examples, int image_size, double ratio,
                         const StateDict& state);

/// If the anchors in `state` match no more than 98% of the boxes, and better ones can be found, replaces
/// them. A box matches an anchor if neither side differs by a factor of `ratio` or more.
void fit_anchors(const Model& model, const Split& examples, int image_size, double ratio, uint64_t seed,
                 StateDict& state);

}  // namespace yoke
