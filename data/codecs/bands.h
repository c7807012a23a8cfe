// Decoders hand over an image a few rows at a time, so that a large one is never held twice.
#pragma once

#include <opencv2/core/mat.hpp>

#include <functional>

namespace yoke {

/// A multiple of every factor that an image shrinks by.
constexpr int band_rows = 32;

/// Takes RGB rows, the first of which is row `top` of the image.
using UseBand = std::function<void(const cv::Mat& band, int top)>;

}  // namespace yoke
