#pragma once

#include <memory>

#include "graph/model_file.h"
#include "graph/state.h"
#include "ops/collective/op.h"
#include "ops/detection/grid.h"
#include "ops/detection/point_extras.h"

namespace yoke {

class ModuleTree;

/// What a head gives. Each list has a map for each level, or is empty.
struct HeadMaps {
  /// If the head has a separate branch for boxes, `box_outputs` has those, and `outputs` the classes.
  Values outputs, box_outputs;
  /// What it predicts beside boxes and classes; see `Forward::extras`.
  Values extra_outputs;
  /// What only its loss reads, such as the uncertainty of keypoints.
  Values training_outputs;
};

/// A model applied to one batch.
struct Forward : HeadMaps {
  /// The output of each layer before the head.
  Values layers;
  /// The maps of a second copy of the head, which learns to give one box for each object and so needs no NMS.
  std::optional<HeadMaps> one_to_one;
  /// Whether the predictions are to come from those.
  bool is_nms_free = false;
  /// The channels of `box_outputs` for each side of a box: the bins of a distribution, or 1 for a distance.
  int reg_max = default_reg_max;
  /// How many channels of each of `outputs` are in use, if 16-bit types may pad them; otherwise 0.
  int64_t output_channels = 0;
  /// What `extra_outputs` mean.
  PointExtras extras;
  /// A segmentation head's prototypes, [image, y, x, prototype]; otherwise null.
  Value prototypes;
  /// The logit of each class at each pixel of the finest level, which some of those heads learn as well.
  Value semantic_logits;
  /// The parameters of the flow of the RLE loss; see ops/flow/op.h. Only in training.
  Value flow;
  /// The maps of auxiliary heads. Only some models have them, and only in training.
  Values auxiliary_outputs;
  /// An anchor head's anchors, [level, anchor, 2] in cells; otherwise null.
  Value anchors;
  /// The size and stride of each level, and the number of images and classes.
  AnchorGrid grid;
  int image_height = 0, image_width = 0;
  BatchShare share;
  /// All of the model's state, and beside each entry its value; null for those that graphs never read.
  std::vector<StateEntry> entries;
  Values state;
  /// What `yoke dump` can write, by the path of the module that gives it.
  std::map<std::string, Value> named;
  /// Each activation, by the path of the module that applies it.
  std::map<std::string, Activation> activations;
  /// How arguments that people write in several ways were read, for the user.
  std::vector<std::string> notes;
  /// The PyTorch modules that a .pt file of the model holds; see graph/module_tree.h.
  std::shared_ptr<ModuleTree> modules;
  /// The path through each of the model's side branches. Their state is in the lists above.
  std::vector<Forward> side_branches;
};

struct ConvSettings {
  int kernel = 1, stride = 1;
  /// By default, half the kernel.
  std::optional<int> padding = {};
  /// By default, the model's.
  std::optional<Activation> activation = {};
  int groups = 1, dilation = 1;
  /// For a kernel that is not square: its width, and the padding at the left and right. Then `kernel` and
  /// `padding` are for the rows.
  std::optional<int> kernel_width = {}, side_padding = {};
};

/// A place in the module tree, such as "model.4.cv1", where layers are built and their state is named.
class Scope {
 public:
  using Initial = std::function<double(Random&, int64_t index)>;

  Scope(const ModelFile& file, Graph& graph, Forward& forward, bool training, DType dtype)
      : file_(&file),
        graph_(&graph),
        forward_(&forward),
        training_(training),
        dtype_(dtype),
        path_(file.dialect->root) {}

  Scope operator/(const std::string& child) const;
  Scope operator/(int child) const { return *this / std::to_string(child); }

  /// The scope of a top-level layer.
  Scope layer(int index) const;
  const std::string& path() const { return path_; }
  const ModelFile& file() const { return *file_; }
  Forward& forward() const { return *forward_; }
  bool training() const { return training_; }

  /// Makes `value` this module's output for `yoke dump`, and returns it.
  Value named(Value value) const { return forward_->named[path_] = value; }

  Value state(const std::string& name, Role role, const Shape& shape, const Shape& device_shape,
              Initial initial) const;
  /// One value for each channel of `x`. `shape` is how PyTorch holds it.
  Value per_channel(const std::string& name, Role role, Value x, const Shape& shape, Initial initial) const;

  /// nn.Conv2d without a bias. With `may_pad`, the result can have more channels than asked for, all zero.
  Value convolution(Value x, int64_t channels, const ConvSettings& settings, bool may_pad = false) const;
  /// nn.Conv2d with a bias.
  Value biased_convolution(Value x, int64_t channels, const ConvSettings& settings) const;
  /// nn.Linear, on the channels of a map.
  Value linear(Value x, int64_t channels, bool has_bias = true) const;
  /// This module's activation: `usual`, unless the model file's `activations` has another.
  Activation activation(const Activation& usual) const;
  /// nn.BatchNorm2d and then an activation.
  Value batch_norm(Value x, const Activation& activation) const;
  /// The Conv module: convolution, batch norm and activation.
  Value conv(Value x, int64_t channels, const ConvSettings& settings = {}) const;

 private:
  Value filter(Value x, const Shape& shape, const ConvSettings& settings, bool may_pad) const;

  const ModelFile* file_;
  Graph* graph_;
  Forward* forward_;
  bool training_;
  DType dtype_;
  std::string path_;
  bool is_frozen_ = false, freezes_norms_ = false;
};

/// PyTorch's default for the weights and bias of a convolution.
Scope::Initial uniform_by_fan_in(int64_t fan_in);

}  // namespace yoke
