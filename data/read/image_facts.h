// What a dataset's scan learns about each image file.
#pragma once

#include <array>
#include <cstdint>

#include "engine/io/files.h"

namespace yoke {

/// Two values of a 16-bit image: the one that becomes 0 in eight bits, and the one that becomes 255.
using PixelRange = std::array<int, 2>;

/// The scan cache stores this as bytes, so it has no padding.
struct ImageFacts {
  /// The size as the image is shown, after its EXIF orientation is applied.
  int width = 0, height = 0;
  /// A hash of the file.
  uint64_t fingerprint = 0;
  /// The memory that decoding takes beside its result: the file, and the decoder's buffers.
  uint64_t decoder_bytes = 0;
  /// The lowest and highest value if `is_deep`, apart from lone dead or hot pixels.
  PixelRange values{};
  /// EXIF's number, from 1 for upright to 8.
  int16_t orientation = 1;
  /// From `inspect_stack`: 1 for a grey picture, and 0 for an array of channels that cannot be read as RGB.
  int16_t colours = 3;
  /// Whether it has more than 8 bits a sample.
  bool is_deep = false;
  bool is_jpeg = false, is_png = false;
  /// Whether a JPEG's data goes on after its last pixel. Damage does that, and so do some cameras.
  bool has_leftovers = false;
};

/// Refuses an image that is cut off or damaged. An 8-bit PNG whose checksums are right is not decoded.
ImageFacts inspect_image(const fs::path& path);

}  // namespace yoke
