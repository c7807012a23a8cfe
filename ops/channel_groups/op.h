// Ops on groups of adjacent channels.
//
//     const Value mixed = channel_shuffle(concat({left, right}), 2);
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x) -> in each channel, the sum over the channels of its group.
struct GroupSum {
  static constexpr auto name = "group_sum";
  static constexpr bool is_cheap = true;
  int64_t groups = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (x) -> the first channel of each group, then the second of each, and so on, as in nn.ChannelShuffle.
struct ShuffleChannels {
  static constexpr auto name = "shuffle_channels";
  static constexpr bool is_cheap = true;
  int64_t groups = 2;

  Types infer(const Types& inputs) const { return GroupSum{groups}.infer(inputs); }
  void gradient(Backward& b) const;
};

inline Value group_sum(Value x, int64_t groups) {
  return groups == x.channels() ? x : emit(GroupSum{groups}, {x});
}
inline Value channel_shuffle(Value x, int64_t groups) {
  return emit(ShuffleChannels{groups}, {x});
}

}  // namespace yoke
