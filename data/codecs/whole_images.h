// The formats that are decoded all at once: BMP, TIFF, WebP, JPEG 2000 and PNM. Each has a file of its own.
//
// A decoder checks the size that a file states before it allocates, refuses a damaged file, and ignores
// transparency. With `keeps_depth`, an image with more than 8 bits a sample comes out in 16, and otherwise
// in 8. An encoder takes 8-bit BGR.
#pragma once

#include <opencv2/core/mat.hpp>

#include "data/codecs/image_structure.h"
#include "data/codecs/memory_file.h"

namespace yoke {

struct WholeImage {
  /// In RGB, as stored: the orientation is not applied.
  cv::Mat pixels;
  /// The most memory that the decoder held beside the file and `pixels`.
  size_t buffer_bytes = 0;
  /// EXIF's number, from 1 for upright to 8.
  int orientation = 1;
};

/// Shifts samples right into `to`, which gets the given OpenCV depth.
inline void keep_top_bits(const cv::Mat& samples, int dropped_bits, int depth, cv::Mat& to) {
  // `convertTo` rounds to the nearest number, and this offset makes it round down.
  const double step = 1.0 / (1 << dropped_bits);
  samples.convertTo(to, depth, step, (step - 1) / 2);
}

WholeImage decode_bmp(std::string_view bytes);
WholeImage decode_tiff(std::string_view bytes, bool keeps_depth);
/// These two leave the file on disk, so that a huge image is not in memory twice.
WholeImage decode_tiff_file(const char* path, bool keeps_depth);
void encode_tiff_file(const cv::Mat& image, const char* path);
WholeImage decode_webp(std::string_view bytes);
WholeImage decode_jpeg2000(std::string_view bytes, bool keeps_depth);
WholeImage decode_pnm(std::string_view bytes, bool keeps_depth);

void encode_bmp(const cv::Mat& image, MemoryFile& file);
void encode_tiff(const cv::Mat& image, MemoryFile& file);
void encode_webp(const cv::Mat& image, MemoryFile& file);
void encode_jpeg2000(const cv::Mat& image, MemoryFile& file);
void encode_pnm(const cv::Mat& image, MemoryFile& file);

}  // namespace yoke
