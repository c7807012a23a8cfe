#pragma once

#include <string_view>

#include "data/read/bands.h"

namespace yoke {

/// Decodes a PNG file, which OpenCV can only do all at once. Transparency is ignored. With `keeps_depth`, the
/// bands of a 16-bit file have 16 bits, and otherwise its top eight. An interlaced file is held whole.
void read_png_bands(std::string_view bytes, bool keeps_depth, const UseBand& use);

}  // namespace yoke
