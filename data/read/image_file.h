// Decodes image files. A file that cannot be decoded is an InputError. Running out of memory is not, so that
// callers which skip bad files do not skip good ones.
//
//   const ImageFacts facts = inspect_image("bus.jpg");  // Refuses a damaged file.
//   const cv::Mat image = read_image("bus.jpg");
#pragma once

#include <opencv2/core/mat.hpp>

#include <optional>

#include "data/read/image_facts.h"

namespace yoke {

/// Just over a 4K frame. A larger image is worth shrinking while it is decoded, even if its pixels then round
/// differently.
constexpr int64_t large_image_pixels = 1 << 23;

/// 8-bit BGR, turned as its EXIF orientation says. Without `range`, 16-bit samples keep their top eight bits.
cv::Mat read_image(const fs::path& path, const std::optional<PixelRange>& range = {});

/// The same in RGB, for an image that must still be of `size`. A JPEG or a large PNG may come out smaller,
/// down to `least`. A JPEG may be undefined outside `needed`, which is in fractions of the image. Within it,
/// `needed` changes no pixel.
cv::Mat read_image_part(const fs::path& path, const std::optional<PixelRange>& range, cv::Size size,
                        cv::Size least, const cv::Rect2d& needed);

/// The whole image in RGB, where a JPEG or a large PNG may come out smaller, down to `least`. Sets `size` to
/// that of the file's image.
cv::Mat read_reduced_image(const fs::path& path, const std::optional<PixelRange>& range, cv::Size least,
                           cv::Size& size);

/// The most memory that `read_image_part` takes, with its result. With an empty `least`, the most that
/// `read_image` takes.
size_t decoding_bytes(const ImageFacts& facts, cv::Size least);

}  // namespace yoke
