#pragma once
// The weights that other trainers write.

#include "graph/channel_ranges.h"
#include "graph/model.h"

namespace yoke {

struct ImportedWeights {
  /// Empty unless the file carries its model.
  std::string definition = {};
  std::vector<std::string> names = {};
  StateDict state = {};
  /// The longer side that it was trained at, if the file says.
  std::optional<int> image_size = {};
  /// Only in a file that yoke exported; see `Checkpoint::pixel_range`.
  std::optional<std::array<int, 2>> pixel_range = {};
  /// Likewise; see `Checkpoint::tile`.
  int tile = 0;
  ChannelRanges channel_ranges = {};
  /// Each module's activation, by the module's path. Calling one refuses an activation that yoke does not
  /// have.
  std::map<std::string, std::function<Activation()>> activations = {};
  /// Whether the file shows that its head was left alone when its convolutions were fused.
  bool has_unfused_head = false;
};

/// A whole pickled model, a checkpoint that holds one or its EMA, or a state dict. Nothing is executed.
ImportedWeights read_pytorch_weights(std::string_view bytes);

bool starts_like_darknet_weights(std::string_view bytes);
/// A backbone, such as yolov4.conv.137, ends after any layer.
StateDict read_darknet_weights(std::string_view bytes, const Model& model, bool is_backbone);

}  // namespace yoke
