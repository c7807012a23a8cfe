// Draws text in any script with the system's fonts, through Pango. Any thread may call these functions.
//
//   stamp(image, text_mask("person 0.87", 14), {10, 10}, cv::Scalar::all(255));
#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

namespace yoke {

/// One line of text as an 8-bit mask, from 0 beside the letters to 255 within them. `size` is the font size
/// in pixels.
cv::Mat text_mask(const std::string& text, double size);
/// Whether the installed fonts have every letter of the text.
bool can_draw(const std::string& text);
/// Blends `ink` into a BGR image through a mask, whose top left is at `corner`. The mask is clipped to the
/// image.
void stamp(cv::Mat& image, const cv::Mat& mask, cv::Point corner, const cv::Scalar& ink);

}  // namespace yoke
