// The arguments of a block that keeps its input's channels. Some model files start them with those channels,
// once or twice, and some leave them out.
//
//     const KeptChannels row(layer, "EMA");        // [256, 256, 8], [256, 8], [None, 8] or [8]
//     row.allow_at_most(1);
//     const int groups = row.small_number(0, 8, "number of groups");
//     row.note(fmt::format("{} groups", groups));
#pragma once

#include "graph/modules.h"

namespace yoke {

class KeptChannels {
 public:
  /// A first number above `surely_channels` counts as the channels even if it is not the input's.
  KeptChannels(const Layer& layer, std::string_view block, int surely_channels = max_layer_width);

  /// How many arguments follow the channels.
  size_t size() const { return layer_.arguments.size() - first_; }
  /// The position in the row of one of those.
  size_t position(size_t index) const { return first_ + index; }
  void allow_at_most(size_t count) const;
  /// A reduction or a number of groups. Refuses one that is more likely to be another layer's channels.
  int small_number(size_t index, int fallback, std::string_view meaning) const;
  /// Tells the user how the arguments were read, if there are any.
  void note(const std::string& reading) const;

 private:
  const Layer& layer_;
  std::string_view block_;
  size_t first_ = 0;
};

}  // namespace yoke
