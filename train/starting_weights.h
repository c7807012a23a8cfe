#pragma once

#include "data/dataset.h"
#include "graph/weights/checkpoint.h"

namespace yoke {

struct Setup;

/// The checkpoint of --weights, if there is one. It is held until the first state is made from it.
class StartingWeights {
 public:
  /// `narrowing` says which path `checkpoint` is, if the file has side branches that the run leaves out.
  StartingWeights(std::optional<Checkpoint> checkpoint, std::string narrowing);

  bool leaves_out_branches() const { return !narrowing_.empty(); }
  /// How these weights read 16-bit images.
  const std::optional<PixelRange>& pixel_range() const { return pixel_range_; }
  const ChannelRanges& channel_ranges() const { return channel_ranges_; }
  /// Tells these weights from any others.
  uint64_t digest() const;
  /// The memory that `into_state` will free, up to the size of the model's own weights.
  size_t held_bytes(const Model& model) const;
  void release() { checkpoint_.reset(); }
  /// Fresh weights, with those of the checkpoint where it has them. They are fitted to the classes `names`
  /// and to the boxes of `training` if those are given.
  StateDict into_state(const Setup& setup, const std::vector<std::string>& names = {},
                       const Split* training = nullptr) &&;

 private:
  std::optional<Checkpoint> checkpoint_;
  std::string narrowing_;
  std::optional<PixelRange> pixel_range_;
  ChannelRanges channel_ranges_;
};

}  // namespace yoke
