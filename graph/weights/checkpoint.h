#pragma once

#include <string>
#include <vector>

#include "engine/io/safetensors.h"
#include "graph/channel_ranges.h"
#include "graph/model.h"

namespace yoke {

/// What --cfg, --dialect and --nms-free say; each may be left out.
struct ModelChoice {
  std::string file = {};
  const Dialect* dialect = nullptr;
  bool nms_free = false;
};

/// A trained model in one .safetensors file. docs/checkpoints.md describes the format.
struct Checkpoint {
  static constexpr int format_version = 3;

  /// The model's YAML or .cfg.
  NamedText definition;
  std::vector<std::string> names;
  int image_size = 640;
  int epochs = 0;
  /// In the last checkpoint of an unfinished run: its settings and progress, as JSON.
  std::string run = {};
  /// Filled by `read`.
  StateDict state = {};
  /// False if the definition is that of a model file given with the weights.
  bool holds_model = true;
  /// In that case, a tensor that the model has no place for, if there is one.
  std::string unused_weights = {};
  /// The values of 16-bit images that training mapped to 0 and 255. Without it, their top eight bits are
  /// used.
  std::optional<std::array<int, 2>> pixel_range = {};
  /// The side of the tiles that it was trained on, which were scaled to `image_size`. Zero for whole images.
  int tile = 0;
  /// Empty unless yoke trained it on stacks.
  ChannelRanges channel_ranges = {};
  /// What `train --add-classes` has added, and how many of the last `names` came with that.
  std::vector<SideBranch> side_branches = {};
  int added_classes = 0;

  /// Also reads PyTorch's and Darknet's files. `choice` names the model of one that does not hold it.
  static Checkpoint read(const fs::path& path, const ModelChoice& choice = {});
  /// Replaces the file atomically.
  void write(const fs::path& path, const LazyTensors& tensors, Safetensors::Metadata metadata = {}) const;

  /// The classes of the model's own head.
  int own_classes() const { return static_cast<int>(names.size()) - added_classes; }
  /// With the head that `choice` asks for.
  ModelFile model_file(const ModelChoice& choice = {}) const {
    ModelFile file(definition, own_classes());
    file.side_branches = side_branches;
    if (choice.nms_free) file.predict_without_nms();
    return file;
  }
  /// What images must be read by: `channel_ranges`, or else the default for its model.
  ChannelRanges input_ranges() const;
};

/// For commands that run weights as they are, without training them. Refuses a `choice` that none of them has
/// followed, and a model file that leaves some of its weights unused.
void require_exact_models(const std::vector<const Checkpoint*>& checkpoints, const ModelChoice& choice);

/// Adds the entries that only count batches, so that the state dict has all of upstream's keys.
LazyTensors with_counters(LazyTensors state, const Model& model, int64_t batches);

}  // namespace yoke
