// A model takes either RGB bytes or a *stack*: an image of any number of channels, each in 16 bits. A stack's
// values are those of its file, scaled by each channel's range. Training finds the ranges, and the weights
// store them, so that a value means the same in every image and every command.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace yoke {

/// OpenCV's limit.
constexpr int max_stack_channels = 512;

/// The values that become 0 and 1 for the network. Those beyond them are clipped.
using ChannelRange = std::array<double, 2>;
/// One for each channel of a stack. It is empty for RGB.
using ChannelRanges = std::vector<ChannelRange>;

constexpr ChannelRange byte_range{0, 255};

/// For a model that has no ranges of its own. One of 3 channels or 1 takes RGB. Others are from trainers that
/// know only bytes.
inline ChannelRanges default_channel_ranges(int channels) {
  return ChannelRanges(channels == 1 || channels == 3 ? 0 : channels, byte_range);
}

inline bool are_valid(const ChannelRanges& ranges) {
  return std::ssize(ranges) <= max_stack_channels &&
         std::ranges::all_of(ranges, [](const ChannelRange& range) {
           return range[0] < range[1] && std::isnormal(range[1] - range[0]);
         });
}

}  // namespace yoke
