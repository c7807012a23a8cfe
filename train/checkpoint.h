#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace yoke {

/// A trained model in one .safetensors file. docs/checkpoints.md describes the format.
struct Checkpoint {
  static constexpr int format_version = 2;

  /// The model's YAML.
  NamedText definition;
  std::vector<std::string> names;
  int image_size = 640;
  int epochs = 0;
  /// In the last checkpoint of an unfinished run: its settings and progress, as JSON.
  std::string run = {};
  /// Filled by `read`.
  StateDict state = {};

  static Checkpoint read(const fs::path& path);
  /// Replaces the file atomically.
  void write(const fs::path& path, const LazyTensors& tensors) const;

  ModelFile model_file() const { return ModelFile(definition, static_cast<int>(names.size())); }
};

/// Adds the entries that only count batches, so that the state dict has all of upstream's keys.
LazyTensors with_counters(LazyTensors state, const Model& model, int64_t batches);

/// Replaces the entries of `state` that `source` has in the same shape, and returns the names of the rest.
/// Refuses weights that are mostly those of another model.
std::vector<std::string> transfer_weights(const Checkpoint& source, StateDict& state);

}  // namespace yoke
