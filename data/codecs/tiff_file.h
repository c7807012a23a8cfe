// What the readers of TIFF files share.
#pragma once

#include <opencv2/core/types.hpp>
#include <tiffio.h>

#include <memory>

#include "data/codecs/memory_file.h"

namespace yoke {

using TiffHandle = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

/// Null if the file is not a TIFF file after all.
TiffHandle open_tiff(MemoryFile& file, const char* mode);
/// The same for a file on disk, of which only what is used is read.
TiffHandle open_tiff(const char* path, const char* mode = "r");

template <class Value>
Value tiff_field(TIFF* tiff, uint32_t tag, Value otherwise = 0) {
  TIFFGetFieldDefaulted(tiff, tag, &otherwise);
  return otherwise;
}

/// How a page is stored. It is cut into blocks that are compressed separately: tiles, or strips of whole
/// rows.
struct TiffLayout {
  cv::Size size, block;
  size_t block_bytes;
  int bits, samples, sample_format, photometric;
  /// Whether a block holds one sample of each pixel, rather than all of them.
  bool is_planar;

  /// Of the current page.
  explicit TiffLayout(TIFF* tiff);

  /// Whether its samples are plain grey or RGB values of more than 8 bits.
  bool is_deep() const { return bits > 8 && photometric <= PHOTOMETRIC_RGB && samples != 2; }
};

}  // namespace yoke
