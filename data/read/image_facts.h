#pragma once

#include <cstdint>

#include "engine/io/files.h"

namespace yoke {

struct ImageFacts {
  /// As it is shown, after its EXIF orientation.
  int width = 0, height = 0;
  /// A hash of the file.
  uint64_t fingerprint = 0;
};

/// Refuses an image that is cut off or damaged. A JPEG or PNG whose structure is sound is not decoded.
ImageFacts inspect_image(const fs::path& path);

}  // namespace yoke
