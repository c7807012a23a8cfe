#pragma once

#include <span>

#include "data/dataset.h"

namespace yoke {

/// Draws as many examples as there are, with replacement, favouring rare and badly learned classes: each box
/// gives its image a weight of (1 - its class's AP)^2 over its class's count. An empty `class_aps` is zeros.
std::vector<int> draw_by_image_weights(const Split& examples, std::span<const double> class_aps,
                                       uint64_t seed, int epoch);

}  // namespace yoke
