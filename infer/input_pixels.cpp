#include "infer/input_pixels.h"

#include "data/read/stack_file.h"
#include "data/stacks.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// Whether they may be grey, colour or colour with alpha, in bytes.
bool are_picture_pixels(const cv::Mat& pixels) {
  return pixels.type() == CV_8UC1 || pixels.type() == CV_8UC3 || pixels.type() == CV_8UC4;
}

}  // namespace

void require_usable_pixels(const cv::Mat& pixels, const ChannelRanges& ranges) {
  require(!pixels.empty() && pixels.dims == 2, "an image must have at least one pixel");
  const int channels = pixels.channels();
  const bool takes_pictures = ranges.size() <= 1 || ranges.size() == 3;
  if (channels == std::ssize(ranges) || (takes_pictures && are_picture_pixels(pixels))) return;
  const std::string found =
      fmt::format("the image has {} rows, {} columns and {} channel{} of {} bits", pixels.rows, pixels.cols,
                  channels, channels == 1 ? "" : "s", 8 * pixels.elemSize1());
  require(!ranges.empty(), "{}, and the model takes one, three or four channels of 8 bits (uint8)", found);
  refuse("{}, and the model takes {} channel{}{}", found, ranges.size(), ranges.size() == 1 ? "" : "s",
         pixels.rows == std::ssize(ranges) ? "; put the channels last" : "");
}

cv::Mat input_pixels(const cv::Mat& pixels, ChannelOrder order, const ChannelRanges& ranges,
                     std::string* misfit) {
  require_usable_pixels(pixels, ranges);
  if (ranges.empty()) return pixels;
  const auto channels = static_cast<int>(ranges.size());
  const bool is_blue_first = order == ChannelOrder::bgr && (pixels.channels() == 3 || pixels.channels() == 4);
  return scaled_stack(raw_stack_of_picture(pixels, channels, is_blue_first), ranges, misfit);
}

}  // namespace yoke
