// Brings masks onto one grid, and joins them there.
#pragma once

#include "data/geometry/mask.h"

namespace yoke {

/// The cells of `grid` whose centres lie in the mask.
Mask on_grid(const Mask& mask, const MaskGrid& grid);

/// The cells that are in either of two masks of one grid.
Mask union_of(const Mask& a, const Mask& b);

}  // namespace yoke
