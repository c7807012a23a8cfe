#pragma once

#include <string>
#include <vector>

#include "engine/io/yaml_file.h"
#include "graph/arguments.h"
#include "graph/dialect.h"

namespace yoke {

constexpr int max_classes = 20000;
constexpr int max_input_channels = 1024;

struct LayerSpec {
  /// The file and line.
  std::string where;
  /// The layers that it reads; -1 is the image.
  std::vector<int> from;
  /// After scaling by `depth_multiple`.
  int repeats = 1;
  std::string module;
  Arguments arguments;
  bool is_frozen = false;
};

/// A model's YAML or .cfg file, read and checked as far as that needs no shapes.
struct ModelFile {
  NamedText source;
  const Dialect* dialect = nullptr;
  int classes = 0, input_channels = 3;
  double width_multiple = 1;
  /// Widths are cut to this before they are scaled.
  int widest = 65536;
  /// The key in `scales`, if the file has those.
  std::string scale;
  Activation activation = activations::silu;
  /// Exceptions, by the path of their module.
  std::map<std::string, Activation> activations;
  /// For each level, widths and heights in turn, in pixels.
  std::vector<std::vector<double>> anchors;
  /// Whether only their number is known, so that they must be fitted to the data.
  bool has_placeholder_anchors = false;
  std::vector<LayerSpec> layers;

  /// `class_count` and `chosen`, if given, replace the file's `nc` and its dialect.
  explicit ModelFile(NamedText text, std::optional<int> class_count = {}, const Dialect* chosen = nullptr);
  /// Replaces the anchors by so many placeholders on each level.
  void set_anchor_count(int count);

  /// The same model in UTF-8 and without comments, however its file was saved, and with its dialect named.
  NamedText portable_source() const;
  int anchors_per_level() const { return anchors.empty() ? 1 : static_cast<int>(anchors.front().size()) / 2; }
};

}  // namespace yoke
