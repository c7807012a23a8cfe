// JPEG, through libjpeg-turbo.
#pragma once

// libjpeg's header needs FILE and size_t first.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <string_view>

#include "data/codecs/bands.h"
#include "data/codecs/memory_file.h"

namespace yoke {

/// Decodes one file to RGB. Where libjpeg would guess at damaged data or fill in grey, this refuses the file.
///
///   JpegDecoder decoder(bytes);
///   decoder.read_header();
///   cv::Mat half_size(decoder.start(2), CV_8UC3);
///   decoder.read_region({0, 0, 1, 1}, half_size);
class JpegDecoder {
 public:
  explicit JpegDecoder(std::string_view bytes);
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  cv::Size read_header();
  /// The memory that libjpeg takes. It holds all of a progressive file's coefficients, at any reduction.
  size_t buffer_bytes();
  bool is_cmyk() const { return state_.num_components == 4; }

  /// Returns the size after a reduction by 1, 2, 4 or 8. Call either `read_region` or `read_bands` next.
  cv::Size start(int reduction);
  /// Decodes `needed`, which is in fractions of the image, and may leave the rest undefined. Not for CMYK.
  void read_region(const cv::Rect2d& needed, cv::Mat& image);
  void read_bands(const UseBand& use);
  /// After `read_bands`: whether data other than padding follows the last pixel.
  bool has_trailing_data();

 private:
  void note_message();

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  bool has_trailing_data_ = false, lacks_end_marker_ = false;
};

/// Takes 8-bit BGR.
void encode_jpeg(const cv::Mat& image, int quality, MemoryFile& file);

}  // namespace yoke
