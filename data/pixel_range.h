// Thermal and 12-bit cameras fill only a small part of a 16-bit file's range. That part is found once for a
// dataset, and stored with the weights, so that a value means the same in every image.
#pragma once

#include "data/dataset.h"

namespace yoke {

/// The values that the split's 16-bit images take. Nothing if it has none, or they fill most of their bits.
std::optional<PixelRange> find_pixel_range(const Split& examples);
/// A scan gives each split its own range. This replaces it with that of the training data or the weights.
void use_pixel_range(const std::optional<PixelRange>& range, Split& examples);
/// Says nothing without one.
void say_pixel_range(const std::optional<PixelRange>& range);

}  // namespace yoke
