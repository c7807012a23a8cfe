// Text in any script, drawn with the system's fonts. Any thread may call these.
#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

namespace yoke {

/// The coverage of one line of text, in 8 bits. `size` is the font's, in pixels.
cv::Mat text_mask(const std::string& text, double size);
/// Whether the installed fonts have all its letters.
bool can_draw(const std::string& text);
/// Inks a BGR image through a mask, which may reach over the image's edges.
void stamp(cv::Mat& image, const cv::Mat& mask, cv::Point corner, const cv::Scalar& ink);

}  // namespace yoke
