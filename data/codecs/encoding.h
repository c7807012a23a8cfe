// Encodes images in memory. The caller writes the bytes, and so can tell when a disk is full.
//
//   write_file("bus.webp", encode_image("bus.webp", image));
#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

#include "engine/io/files.h"

namespace yoke {

/// Whether the name's extension is that of a format that yoke can write in colour.
bool can_encode_image(const fs::path& name);

/// The contents of a file with this name, for an 8-bit BGR image. Only JPEG and JPEG 2000 lose detail.
std::string encode_image(const fs::path& name, const cv::Mat& image, int jpeg_quality = 95);

/// Whether an image of this name and size is better written by `write_large_image`, which does not hold the
/// file's contents in memory.
bool is_written_in_pieces(const fs::path& name, cv::Size size);
/// Writes the same bytes as `encode_image` gives. The file is incomplete if this throws.
void write_large_image(const fs::path& path, const cv::Mat& image);

}  // namespace yoke
