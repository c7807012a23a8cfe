#include "data/stacks.h"

#include <fmt/core.h>
#include <opencv2/imgproc.hpp>

namespace yoke {
namespace {

constexpr double top_stack_level = stack_level(255);
constexpr ChannelRange empty_range{INFINITY, -INFINITY};

/// NaN changes nothing.
void widen_to(std::span<const double> values, ChannelRange& range) {
  auto [low, high] = range;
  for (const double value : values) {
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  range = {low, high};
}

/// The range after a median filter, which drops lone pixels and keeps even a small object. `whole` is the
/// range before it. Pixels beside missing data are left out.
ChannelRange filtered_range(const RawChannel& channel, cv::Size size, const ChannelRange& whole) {
  // Floats are exact enough for fractions of the range, but not for values on a large offset.
  const double span = whole[1] - whole[0];
  std::vector<double> values(size.width);
  cv::Mat_<float> fractions(size);
  cv::Mat_<uint8_t> is_known(size);
  for (int y = 0; y < size.height; ++y) {
    channel.read_row(y, values);
    for (int x = 0; x < size.width; ++x) {
      is_known(y, x) = std::isnan(values[x]) ? 0 : 1;
      fractions(y, x) = is_known(y, x) != 0 ? static_cast<float>((values[x] - whole[0]) / span) : 0;
    }
  }
  cv::Mat medians;
  cv::medianBlur(fractions, medians, 3);
  cv::erode(is_known, is_known, {});
  double low = 0;
  double high = 0;
  cv::minMaxLoc(medians, &low, &high, nullptr, nullptr, is_known);
  // A sparse channel, such as projected lidar points, is all lone pixels.
  if (low == high) return whole;
  const ChannelRange range{whole[0] + low * span, whole[0] + high * span};
  return channel.kind == RawChannel::Kind::real ? range
                                                : ChannelRange{std::round(range[0]), std::round(range[1])};
}

ChannelRange extremes_of(const RawChannel& channel, cv::Size size) {
  ChannelRange range = empty_range;
  std::vector<double> values(size.width);
  for (int y = 0; y < size.height; ++y) {
    channel.read_row(y, values);
    widen_to(values, range);
  }
  return range;
}

ChannelRange range_of_data(RawChannel channel, cv::Size size) {
  ChannelRange range = extremes_of(channel, size);
  // A scene's margins are often filled with 0 or -9999, and no tag says so. Such a value lies far from all
  // others.
  if (!channel.missing && (range[0] == 0 || range[0] <= -999)) {
    channel.missing = range[0];
    const ChannelRange rest = extremes_of(channel, size);
    const bool is_fill = rest[0] < rest[1] && rest[0] - range[0] > 4 * (rest[1] - rest[0]);
    if (is_fill) range = rest;
    if (!is_fill) channel.missing.reset();
  }
  return range[0] < range[1] ? filtered_range(channel, size, range) : range;
}

}  // namespace

cv::Mat scaled_stack(const RawStack& raw, const ChannelRanges& ranges, std::string* misfit) {
  const auto channels = static_cast<ptrdiff_t>(ranges.size());
  cv::Mat stack(raw.size, pixel_type(static_cast<int>(channels)));
  ChannelRanges found(channels, empty_range);
  std::vector<double> row(raw.size.width);
  const double* values = row.data();
  for (int y = 0; y < stack.rows; ++y) {
    for (ptrdiff_t channel = 0; channel < channels; ++channel) {
      raw.channels.at(channel).read_row(y, row);
      if (misfit != nullptr) widen_to(row, found[channel]);
      const double low = ranges[channel][0];
      const double gain = top_stack_level / (ranges[channel][1] - low);
      uint16_t* to = stack.ptr<uint16_t>(y) + channel;
      for (ptrdiff_t x = 0, width = stack.cols; x < width; ++x) {
        // NaN fails the first comparison.
        const double level = (values[x] - low) * gain + 0.5;
        const double above_zero = level > 0 ? level : 0;
        to[x * channels] = static_cast<uint16_t>(above_zero < top_stack_level ? above_zero : top_stack_level);
      }
    }
  }
  for (ptrdiff_t channel = 0; misfit != nullptr && channel < channels; ++channel) {
    const auto [low, high] = found[channel];
    if (low > high || (low <= ranges[channel][1] && high >= ranges[channel][0])) continue;
    *misfit = fmt::format(
        "its channel {} has values from {:.6g} to {:.6g}, which are all clipped, since the weights were "
        "trained "
        "on {:.6g} to {:.6g}",
        channel + 1, low, high, ranges[channel][0], ranges[channel][1]);
    break;
  }
  return stack;
}

ChannelRanges ranges_within(const RawStack& raw) {
  ChannelRanges ranges;
  for (const RawChannel& channel : raw.channels)
    ranges.push_back(channel.has_bytes() ? byte_range : range_of_data(channel, raw.size));
  return ranges;
}

void fill_channels(const cv::Mat& pixels, int byte_level) {
  if (pixels.empty()) return;
  // A scalar has only four channels.
  pixels.reshape(1).setTo(is_stack(pixels) ? stack_level(byte_level) : byte_level);
}

void resize_channels(const cv::Mat& pixels, cv::Mat& resized, cv::Size size, int interpolation) {
  if (interpolation != cv::INTER_AREA || pixels.channels() <= 4)
    return cv::resize(pixels, resized, size, 0, 0, interpolation);
  std::vector<cv::Mat> planes;
  cv::split(pixels, planes);
  for (cv::Mat& plane : planes) cv::resize(cv::Mat(plane), plane, size, 0, 0, interpolation);
  cv::merge(planes, resized);
}

cv::Mat picture_of_stack(const cv::Mat& stack) {
  const int channels = stack.channels();
  cv::Mat_<cv::Vec3b> picture(stack.size());
  for (int y = 0; y < stack.rows; ++y) {
    const auto* pixel = stack.ptr<uint16_t>(y);
    for (int x = 0; x < stack.cols; ++x, pixel += channels) {
      for (int colour = 0; colour < 3; ++colour) {
        int sum = 0;
        int full = 0;
        for (int channel = std::min(colour, channels - 1); channel < channels; channel += 3) {
          sum += pixel[channel];
          full += stack_level(1);
        }
        picture(y, x)[2 - colour] = static_cast<uint8_t>((sum + full / 2) / full);
      }
    }
  }
  return picture;
}

}  // namespace yoke
