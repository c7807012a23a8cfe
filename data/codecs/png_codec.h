// PNG, through libpng.
#pragma once

#include <string_view>

#include "data/codecs/bands.h"
#include "data/codecs/image_structure.h"
#include "data/codecs/memory_file.h"

namespace yoke {

/// Decodes a PNG file a few rows at a time. Transparency is ignored, unless it `keeps_alpha` as a fourth
/// channel. With `keeps_depth`, the bands of a 16-bit file have 16 bits, and otherwise its top eight. An
/// interlaced file is held whole.
void read_png_bands(std::string_view bytes, bool keeps_depth, const UseBand& use, bool keeps_alpha = false);
/// The most memory that `read_png_bands` takes.
size_t png_buffer_bytes(const ImageStructure& png);

/// Takes 8-bit BGR.
void encode_png(const cv::Mat& image, MemoryFile& file);

}  // namespace yoke
