#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace yoke {

/// What --cfg and --dialect say; either may be empty.
struct ModelChoice {
  std::string file = {};
  const Dialect* dialect = nullptr;
};

/// A trained model in one .safetensors file. docs/checkpoints.md describes the format.
struct Checkpoint {
  static constexpr int format_version = 2;

  /// The model's YAML or .cfg.
  NamedText definition;
  std::vector<std::string> names;
  int image_size = 640;
  int epochs = 0;
  /// In the last checkpoint of an unfinished run: its settings and progress, as JSON.
  std::string run = {};
  /// Filled by `read`.
  StateDict state = {};

  /// Also reads PyTorch's and Darknet's files. `choice` names the model of one that does not hold it.
  static Checkpoint read(const fs::path& path, const ModelChoice& choice = {});
  /// Replaces the file atomically.
  void write(const fs::path& path, const LazyTensors& tensors) const;

  ModelFile model_file() const { return ModelFile(definition, static_cast<int>(names.size())); }
};

/// Adds the entries that only count batches, so that the state dict has all of upstream's keys.
LazyTensors with_counters(LazyTensors state, const Model& model, int64_t batches);

}  // namespace yoke
