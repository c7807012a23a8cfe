#pragma once

#include <cstdint>
#include <string_view>

namespace yoke {

/// What an image file's markers or chunks tell without decoding it.
struct ImageStructure {
  enum class Format { jpeg, png, other };

  Format format = Format::other;
  /// Before the orientation; zero if unknown.
  int64_t width = 0, height = 0;
  /// EXIF's number, from 1 for upright to 8.
  int orientation = 1;
  /// Whether every marker or checksum is as it should be, up to the end marker.
  bool is_sound = false;
  /// Of a PNG: whether it has 16 bits a sample, and whether its rows come in several passes.
  bool is_deep = false, is_interlaced = false;

  explicit ImageStructure(std::string_view bytes);
};

}  // namespace yoke
