// Thermal and 12-bit cameras fill only a small part of a 16-bit file's range. That part is found once for a
// dataset, and stored with the weights, so that a value means the same in every image.
#pragma once

#include "data/dataset.h"

namespace yoke {

/// The range of values in the split's 16-bit images. There is none if they span half of the 16 bits or more.
std::optional<PixelRange> find_pixel_range(const Split& examples);
/// A scan gives each split its own range. This replaces it with that of the training data or the weights.
void use_pixel_range(const std::optional<PixelRange>& range, Split& examples);
/// Tells the user the range, if there is one.
void say_pixel_range(const std::optional<PixelRange>& range);

}  // namespace yoke
