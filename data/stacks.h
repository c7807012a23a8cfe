// The pixels of stacks, which graph/channel_ranges.h describes. In memory, a stack is a matrix of 16-bit
// channels in which 65535 stands for 1.
#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

#include "data/codecs/raw_stack.h"
#include "graph/channel_ranges.h"

namespace yoke {

/// OpenCV's type for the pixels of a stack, or for RGB if `stack_channels` is 0.
constexpr int pixel_type(int stack_channels) {
  return stack_channels > 0 ? CV_MAKETYPE(CV_16U, stack_channels) : CV_8UC3;
}

inline bool is_stack(const cv::Mat& pixels) {
  return pixels.depth() == CV_16U;
}

/// What a level of a byte, such as the grey of padding, is in a stack.
constexpr uint16_t stack_level(int byte_level) {
  return static_cast<uint16_t>(257 * byte_level);
}

/// Scales and clips each channel to its range. Missing data becomes 0. If a channel lies wholly outside its
/// range, the image is not of the kind that the ranges are for, and `misfit` is set to say so.
cv::Mat scaled_stack(const RawStack& raw, const ChannelRanges& ranges, std::string* misfit = nullptr);

/// For each channel, its lowest and highest value, apart from lone dead or hot pixels and filled margins. A
/// channel of bytes has all of their range. One that has only missing data has the range from infinity to
/// minus infinity.
ChannelRanges ranges_within(const RawStack& raw);

/// Sets all channels of a stack, or of an RGB image, to that level of a byte.
void fill_channels(const cv::Mat& pixels, int byte_level);
/// `cv::resize`, which by itself cannot average more than four channels.
void resize_channels(const cv::Mat& pixels, cv::Mat& resized, cv::Size size, int interpolation);

/// An 8-bit BGR picture that shows every channel. They go to red, green and blue in turn, and each colour is
/// the mean of its channels. A single one is grey.
cv::Mat picture_of_stack(const cv::Mat& stack);

}  // namespace yoke
