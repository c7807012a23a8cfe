#pragma once

#include <opencv2/core/mat.hpp>

#include "engine/io/files.h"

namespace yoke {

/// 8-bit BGR, turned as its EXIF orientation says. Refuses what cannot be decoded.
cv::Mat read_image(const fs::path& path);

/// The same in RGB, for an image that must still be of `size`. A JPEG may come out smaller, down to `least`,
/// and undefined outside `needed`, which is in fractions of the image. Within it, `needed` changes no pixel.
cv::Mat read_image_part(const fs::path& path, cv::Size size, cv::Size least, const cv::Rect2d& needed);

}  // namespace yoke
