// What an image file's first bytes, markers and chunks tell without decoding it.
#pragma once

#include <cstdint>
#include <string_view>

namespace yoke {

enum class ImageFormat { jpeg, png, bmp, tiff, webp, jpeg2000, pnm, unknown };

struct ImageStructure {
  ImageFormat format;
  /// Of a JPEG or PNG, before the orientation is applied. Zero if unknown.
  int64_t width = 0, height = 0;
  /// EXIF's number, from 1 for upright to 8. Only its decoder knows a TIFF file's.
  int orientation = 1;
  /// Of a JPEG or PNG: whether every marker or checksum is valid, up to the end marker.
  bool is_intact = false;
  /// Of a PNG: whether it has 16 bits a sample, and whether its rows come in several passes.
  bool is_16_bit = false, is_interlaced = false;

  explicit ImageStructure(std::string_view bytes);
};

/// Refuses a size above the limit for any image. Decoders call it before they allocate.
void require_within_size_limit(int64_t width, int64_t height);
/// Refuses the file as cut off or damaged, unless `holds`.
void require_undamaged(bool holds);

/// The unsigned number that `length` bytes at an offset hold, or zero if they reach past the end.
uint64_t big_endian_at(std::string_view bytes, size_t at, size_t length);
uint64_t little_endian_at(std::string_view bytes, size_t at, size_t length);

}  // namespace yoke
