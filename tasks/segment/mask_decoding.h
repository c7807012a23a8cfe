// From a detection's coefficients to its mask.
#pragma once

#include "data/geometry/mask.h"
#include "tasks/nms.h"

namespace yoke {

/// Where the prototypes' pixels lie in the network's input.
MaskGrid grid_of(const Prototypes& prototypes);

/// The cells of `grid`, within `box`, where the product of the coefficients and the prototypes is positive.
/// That product is enlarged bilinearly from `source`, where the prototypes lie, and is computed only around
/// the box. A finer grid costs more for each of its rows, but not for each of its cells.
Mask decode_mask(std::span<const float> coefficients, const Prototypes& prototypes, const MaskGrid& source,
                 const BoundingBox& box, const MaskGrid& grid);

}  // namespace yoke
