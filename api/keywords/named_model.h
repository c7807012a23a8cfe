// The model that the keywords `model` and `pretrained` name.
#pragma once

#include "api/keywords/keyword.h"
#include "graph/weights/checkpoint.h"

namespace yoke {

struct NamedModel {
  /// What --cfg and --weights get. Either may be empty.
  std::string file, weights;
  /// Empty if no model is named.
  std::optional<ModelFile> model = {};
  /// The size that the weights were trained at, if they are also the model.
  std::optional<int> image_size = {};
  /// Whether the weights are the last checkpoint of a run.
  bool is_last_checkpoint = false;
  /// The weights as they were read, if they are also the model.
  std::shared_ptr<const Checkpoint> checkpoint = {};

  /// Reads the model. Only training heeds `pretrained=False`.
  static NamedModel of(const Keywords& keywords, bool is_training);
};

}  // namespace yoke
