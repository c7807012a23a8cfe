#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "engine/io/yaml_file.h"
#include "graph/arguments.h"
#include "graph/families/dialect.h"
#include "graph/side_branch.h"

namespace yoke {

constexpr int max_classes = 20000;
constexpr int max_input_channels = 1024;
constexpr int max_layer_width = 65536;
constexpr int default_reg_max = 16;

class Head;
struct Module;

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
  /// Whether its batch norms use their running moments in training too, and leave them as they are.
  bool freezes_norms = false;
};

/// A model's YAML or .cfg file, read and checked as far as that needs no shapes.
struct ModelFile {
  NamedText source;
  const Dialect* dialect = nullptr;
  /// Follows from the last layer and the dialect. Never null.
  const Head* head = nullptr;
  int classes = 0, input_channels = 3;
  double width_multiple = 1;
  /// Widths are cut to this before they are scaled.
  int widest = max_layer_width;
  /// Scaled widths are rounded up to a multiple of this.
  int channel_multiple = 8;
  /// If not zero, layers of this width are not scaled. Most trainers do that, by mistake, to the width that
  /// equals their head's outputs, and their weights show it.
  int unscaled_width = 0;
  /// If not zero, the first kernel size of the bottlenecks in BottleneckCSP. Otherwise that follows from the
  /// dialect.
  int csp_kernel = 0;
  /// If not zero, the width of a DFL head's class branches. Otherwise that follows from the classes.
  int class_branch_width = 0;
  /// A DFL head's bins for each side of a box. With 1, it predicts the distances themselves.
  int reg_max = default_reg_max;
  /// Whether the head has a one-to-one copy, as `end2end` asks for.
  bool has_one_to_one = false;
  /// Whether predictions come from that copy. The user chooses this, and files do not store it.
  bool is_nms_free = false;
  /// Whether a segmentation head is trained with `overlap_mask`, and so is scored that way.
  bool stacks_masks = true;
  double norm_epsilon = 0, norm_momentum = 0.03;
  /// The probability of the dropout in a head that has one.
  double head_dropout = 0;
  /// The key in `scales`, if the file has those.
  std::string scale;
  Activation activation = activations::silu;
  /// The modules that have another activation, by their path.
  std::map<std::string, Activation> activations;
  /// The parts of layers that are frozen, such as "model.23.cv2", each with its `freezes_norms`.
  std::map<std::string, bool> frozen_modules;
  /// An anchor head's anchors: for each level, widths and heights in turn, in pixels.
  std::vector<std::vector<double>> anchors;
  /// Whether only their number is known, so that they must be fitted to the data.
  bool has_placeholder_anchors = false;
  /// A pose head's `kpt_shape`, and the sigma of each keypoint; see data/read/keypoint_layout.h.
  std::array<int, 2> keypoint_shape{};
  std::vector<double> keypoint_sigmas;
  std::vector<LayerSpec> layers;
  /// They come from a checkpoint, and not from the file. `classes` counts only those of the model's own head.
  std::vector<SideBranch> side_branches;
  /// The blocks that the file defines, and the modules that the program had added when the file was read.
  std::map<std::string, std::shared_ptr<const Module>> own_modules;

  /// The longer side that the model is meant for, if its .cfg file or its head says.
  std::optional<int> image_size;
  /// What a .cfg file says of the hyperparameters, as a hyperparameter file; often empty.
  std::string hyperparameters;
  /// If a .cfg file asks for training that yoke does not have, the refusal. It still serves for inference.
  std::string why_untrainable;

  /// `class_count` and `chosen`, if given, replace the file's `nc` and its dialect.
  explicit ModelFile(NamedText text, std::optional<int> class_count = {}, const Dialect* chosen = nullptr);

  /// `classes`, and those that side branches add.
  int all_classes() const;
  /// Sets `is_nms_free`. Refuses a model that has no one-to-one head, or two heads for one class.
  void predict_without_nms();
  /// The same model in UTF-8 and without comments, however its file was saved, and with its dialect named.
  NamedText portable_source() const;
  /// The module that this file means by `name`. Refuses an unknown one, saying `where` it was named.
  const Module& module(const std::string& name, const std::string& where = "") const;
  /// A layer's channels after `width_multiple`, from the number in the file.
  int64_t scaled_width(int channels) const;
  /// Whether a layer before the head has that number as its first argument.
  bool has_layer_of_width(int channels) const;
  /// What the names of the last layer's weights start with, such as "model.24.".
  std::string head_prefix() const;
  int anchors_per_level() const { return anchors.empty() ? 1 : static_cast<int>(anchors.front().size()) / 2; }
};

/// Refuses a node that is not a list of that many items, calling it `what`.
YAML::Node checked_list(const YamlFile& file, const YAML::Node& node, const std::string& what, size_t fewest,
                        size_t most);

}  // namespace yoke
