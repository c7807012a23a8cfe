#include "tasks/detect/dfl_layers.h"

#include <algorithm>
#include <cmath>

#include "graph/modules/blocks.h"
#include "ops/arithmetic/op.h"
#include "ops/elementwise/op.h"

namespace yoke {
namespace {

const std::string one_to_one_prefix = "one2one_";

Scope::Initial starting_at(double value) {
  return [=](Random&, int64_t) { return value; };
}

/// From YOLOv10 on, the layers for classes are depthwise separable. A model file does not say so, and only
/// its modules tell it from an older one.
bool has_separable_classes(const ModelFile& file) {
  return std::ranges::any_of(file.layers, [&](const LayerSpec& layer) {
    // Forks name their variants after the original, as in C3k2_Faster.
    if (file.own_modules.contains(layer.module) && layer.module.starts_with("C3k2")) return true;
    return std::ranges::count(std::array{"C3k2", "A2C2f", "C2fCIB", "v10Detect"}, layer.module) > 0;
  });
}

void build_boxes_and_classes(const BranchLayers& branch) {
  const ModelFile& file = branch.head.file();
  const auto levels = static_cast<int>(branch.inputs.size());
  const int64_t finest_width = branch.inputs[0].channels();
  const int64_t box_outputs = int64_t{4} * file.reg_max;
  const int64_t box_width = std::max<int64_t>({16, finest_width / 4, box_outputs});
  const int64_t usual_class_width = std::max<int64_t>(finest_width, std::min(file.classes, 100));
  const int64_t class_width = file.class_branch_width > 0 ? file.class_branch_width : usual_class_width;
  const bool is_separable = has_separable_classes(file);
  for (int level = 0; level < levels; ++level) {
    Value x = branch.inputs[level];
    const int stride = measure_level(branch.head, x, level, levels).stride;
    branch.maps.box_outputs.push_back(
        plain_branch(branch.scope("cv2") / level, x, box_width, box_outputs, starting_at(2)));

    const Scope classes = branch.scope("cv3") / level;
    for (int i = 0; i < 2; ++i) {
      x = is_separable
              ? (classes / i / 1).conv(depthwise_conv(classes / i / 0, x, x.channels(), {3}), class_width)
              : (classes / i).conv(x, class_width, {3});
    }
    // Five objects in a 640-pixel image, spread evenly over the classes.
    const double prior = std::log(5.0 / file.classes / std::pow(640.0 / stride, 2));
    branch.maps.outputs.push_back(
        logit_convolution(classes / 2, x, file.classes, starting_at(prior), {1, 0}));
  }
}

void build_extras(const BranchLayers& branch, int outputs) {
  const int64_t width = std::max<int64_t>(branch.inputs[0].channels() / 4, outputs);
  for (int level = 0; level < std::ssize(branch.inputs); ++level) {
    branch.maps.extra_outputs.push_back(plain_branch(branch.scope("cv4") / level, branch.inputs[level], width,
                                                     outputs, uniform_by_fan_in(width)));
  }
}

/// The bins' values, which upstream holds as a convolution. It counts as a parameter there.
void add_bins(const Scope& scope, int reg_max) {
  if (reg_max == 1) return declare(scope, "nn.Identity");
  (scope / "conv").state("weight", Role::constant, {1, reg_max, 1, 1}, {reg_max}, [](Random&, int64_t bin) {
    return static_cast<double>(bin);
  });
  declare_filter(scope / "conv", {1, reg_max, 1, 1});
  declare(scope, "DFL", {{"c1", reg_max}});
}

}  // namespace

Scope BranchLayers::scope(const std::string& module) const {
  return head / (is_one_to_one ? one_to_one_prefix + module : module);
}

void for_each_branch(const Layer& layer, const std::function<void(const BranchLayers&)>& build) {
  Forward& forward = layer.scope.forward();
  build({layer.scope, layer.inputs, forward, false});
  if (!layer.scope.file().has_one_to_one) return;

  if (!forward.one_to_one) forward.one_to_one.emplace();
  Values inputs = layer.inputs;
  if (layer.scope.training()) std::ranges::transform(inputs, inputs.begin(), detach);
  const size_t first = forward.entries.size();
  build({layer.scope, inputs, *forward.one_to_one, true});
  const std::string head = layer.scope.path() + ".";
  for (StateEntry& entry : std::span(forward.entries).subspan(first)) {
    if (entry.name.starts_with(head + one_to_one_prefix))
      entry.starts_like = head + entry.name.substr(head.size() + one_to_one_prefix.size());
  }
}

void build_dfl_head(const Layer& layer, const PointExtras& extras) {
  const ModelFile& file = layer.scope.file();
  Forward& forward = layer.scope.forward();
  forward.output_channels = file.classes;
  forward.reg_max = file.reg_max;
  forward.is_nms_free = file.is_nms_free;
  forward.extras = extras;
  for_each_branch(layer, build_boxes_and_classes);
  add_bins(layer.scope / "dfl", file.reg_max);
  declare_levels(layer.scope);
  declare_attributes(layer.scope,
                     {{"reg_max", file.reg_max}, {"no", file.classes + 4 * file.reg_max}, {"inplace", true}});
  if (extras.width > 0)
    for_each_branch(layer, [&](const BranchLayers& branch) { build_extras(branch, extras.width); });
}

Value logit_convolution(const Scope& scope, Value x, int64_t channels, Scope::Initial first_bias,
                        const ClassRows& rows) {
  std::vector<StateEntry>& entries = scope.forward().entries;
  const Value y = scope.convolution(x, channels, {}, true);
  entries.back().class_rows = rows;
  const Value bias = scope.per_channel("bias", Role::bias, y, {channels}, std::move(first_bias));
  entries.back().class_rows = rows;
  return scope.named(y + bias);
}

Value plain_branch(const Scope& scope, Value x, int64_t width, int64_t outputs, Scope::Initial first_bias) {
  const Value features = (scope / 1).conv((scope / 0).conv(x, width, {3}), width, {3});
  return logit_convolution(scope / 2, features, outputs, std::move(first_bias));
}

}  // namespace yoke
