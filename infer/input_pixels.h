// Fits pixels in memory to what a model takes: RGB bytes, or a stack with these `ranges`.
#pragma once

#include <string>

#include "data/letterbox.h"
#include "graph/channel_ranges.h"

namespace yoke {

/// Refuses pixels that such a model cannot take, and says why.
void require_usable_pixels(const cv::Mat& pixels, const ChannelRanges& ranges);

/// What `Letterbox::render` takes. For RGB, that is `pixels` themselves. `order` is that of three or four
/// channels. `misfit` is as for `scaled_stack`.
cv::Mat input_pixels(const cv::Mat& pixels, ChannelOrder order, const ChannelRanges& ranges,
                     std::string* misfit = nullptr);

}  // namespace yoke
