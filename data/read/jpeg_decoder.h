#pragma once

// libjpeg's header needs FILE and size_t first.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <string_view>

#include "data/read/bands.h"

namespace yoke {

/// OpenCV can neither skip a part of a JPEG nor tell that its data is damaged. Where libjpeg would guess or
/// fill in grey, this refuses the file.
class JpegDecoder {
 public:
  explicit JpegDecoder(std::string_view bytes);
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  cv::Size read_header();
  /// A progressive file is held whole, as coefficients, at any reduction.
  size_t buffer_bytes();
  bool is_cmyk() const { return state_.num_components == 4; }

  /// Returns the size after a reduction by 1, 2, 4 or 8. One of the two ways of reading follows.
  cv::Size start(int reduction);
  /// Leaves what is outside `needed`, which is in fractions of the image, undefined. Not for CMYK.
  void read_part(const cv::Rect2d& needed, cv::Mat& image);
  void read_bands(const UseBand& use);
  /// After `read_bands`: whether data other than padding follows the last pixel.
  bool has_leftovers();

 private:
  void note_message();

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  bool has_leftovers_ = false;
};

}  // namespace yoke
