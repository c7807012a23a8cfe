// `Pose`, the head of YOLOv8 and YOLO11 for keypoints. The boxes alone decide the assignment, and each
// assigned point then learns all the keypoints of its object.
//
// YOLO26's `Pose26` assigns by the keypoints instead, and adds the loss of tasks/pose/rle.h.

#include <fmt/ranges.h>

#include "data/read/keypoint_layout.h"
#include "graph/module_tree.h"
#include "ops/elementwise/op.h"
#include "ops/keypoint_align/op.h"
#include "ops/keypoint_loss/op.h"
#include "tasks/detect/dfl_head.h"
#include "tasks/pose/rle.h"
#include "tasks/pose/similarity.h"

namespace yoke {
namespace {

void declare_keypoints(const Scope& scope) {
  const auto [count, dimensions] = scope.file().keypoint_shape;
  const std::vector<int> shape{count, dimensions};
  declare_attributes(scope, {{"kpt_shape", shape}, {"nk", int64_t{count} * dimensions}});
  declare_model(scope, "PoseModel", {{"kpt_shape", shape}});
}

/// [classes, kpt_shape]
Value build_pose(const Layer& layer) {
  const auto [count, dimensions] = layer.scope.file().keypoint_shape;
  build_dfl_head(layer, {PointExtras::Kind::keypoints, count * dimensions, dimensions});
  declare_keypoints(layer.scope);
  return {};
}

/// On each level, two 3x3 convolutions feed both the keypoints and, in training, their sigmas.
void build_keypoints_and_sigmas(const BranchLayers& branch) {
  const auto [count, dimensions] = branch.head.file().keypoint_shape;
  const int64_t width = std::max<int64_t>(branch.inputs[0].channels() / 4, int64_t{count} * (dimensions + 2));
  for (int level = 0; level < std::ssize(branch.inputs); ++level) {
    const Scope shared = branch.scope("cv4") / level;
    const Value features = (shared / 1).conv((shared / 0).conv(branch.inputs[level], width, {3}), width, {3});
    const auto output = [&](const char* module, int channels) {
      return logit_convolution(branch.scope(module) / level, features, channels, uniform_by_fan_in(width));
    };
    branch.maps.extra_outputs.push_back(output("cv4_kpts", count * dimensions));
    if (branch.head.training()) branch.maps.training_outputs.push_back(output("cv4_sigma", count * 2));
  }
}

/// [classes, kpt_shape]
Value build_pose26(const Layer& layer) {
  const auto [count, dimensions] = layer.scope.file().keypoint_shape;
  Forward& forward = layer.scope.forward();
  build_dfl_head(layer);
  forward.extras = {PointExtras::Kind::keypoints, count * dimensions, dimensions, true};
  for_each_branch(layer, build_keypoints_and_sigmas);
  if (layer.scope.training()) forward.flow = build_flow(layer.scope / "flow_model");
  declare_keypoints(layer.scope);
  declare_attributes(layer.scope, {{"nk_sigma", int64_t{count} * 2}});
  return {};
}

/// The input that ops/keypoint_loss/op.h describes.
Value keypoint_labels(const Forward& forward, const Targets& targets) {
  return targets.add_object_input("keypoints",
                                  {forward.extras.width / forward.extras.values_per_keypoint, 3});
}

void use_keypoints(const KeypointLayout& layout, ModelFile& file) {
  file.keypoint_shape = {layout.count, layout.dimensions};
  file.keypoint_sigmas = layout.sigmas;
}

class PoseHead : public DflHead {
 public:
  PoseHead() {
    add_hyperparameter({.name = "pose",
                        .default_value = 12,
                        .help = "Gain of the loss on the keypoints' positions",
                        .evolution = {{4, 30}}});
    add_hyperparameter({.name = "kobj",
                        .default_value = 1,
                        .help = "Gain of the loss on the keypoints' visibility",
                        .evolution = {{0.25, 4}}});
  }

  std::string_view task() const override { return "pose"; }

  std::vector<LossTerm> loss_terms() const override {
    return box_terms_and({{"pose", "Keypoint loss"}, {"kobj", "Visibility loss"}});
  }

  Loss branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                   const LossSettings& settings) const override {
    using Out = KeypointLoss::Out;
    const Loss boxes = DflHead::branch_loss(forward, branch, targets, settings);
    const Value keypoints = keypoint_labels(forward, targets);
    const Values sums = keypoints.graph->add(
        KeypointLoss{forward.grid, forward.extras.values_per_keypoint, forward.extras.is_direct},
        joined({{targets.rows, assigned_gt(boxes), keypoints}, branch.maps.extra_outputs}));
    const Value matches = Loss::normalizer(forward, sums[Out::matches]);
    const HeadSettings& gains = settings.hyperparameters;
    return combined(boxes, Loss::of(forward, {sums[Out::location] / matches * gains.at("pose"),
                                              sums[Out::visibility] / matches * gains.at("kobj")}));
  }

  void read_model_keys(const YamlFile& yaml, ModelFile& file) const override {
    DflHead::read_model_keys(yaml, file);
    if (yaml.has("kpt_shape")) return use_keypoints(KeypointLayout::read(yaml), file);
    const LayerSpec& last = file.layers.back();
    const bool names_key = last.arguments.word(1, "") == "kpt_shape";
    const std::vector<int> shape = names_key ? std::vector<int>() : last.arguments.integers(1, {17, 3});
    require(shape.size() == 2 && shape[0] <= KeypointLayout::max_count && (shape[1] == 2 || shape[1] == 3),
            "{}: {} needs a 'kpt_shape' at the top of the file, such as [17, 3]", last.where, last.module);
    use_keypoints(KeypointLayout::of_shape(shape[0], shape[1]), file);
  }

  // A dataset without `kpt_shape` is refused when its first label is read, with that label's line.
  void read_dataset_keys(const YamlFile& data, ModelFile& file) const override {
    if (data.has("kpt_shape")) use_keypoints(KeypointLayout::read(data), file);
  }

  std::map<std::string, std::string> onnx_metadata(const ModelFile& file) const override {
    return {{"kpt_shape", fmt::format("{}", file.keypoint_shape)}};
  }

  std::vector<std::string> optional_branches() const override { return {}; }
};

class Pose26Head : public PoseHead {
 public:
  Pose26Head() {
    add_hyperparameter({.name = "rle",
                        .default_value = 1,
                        .help = "Gain of YOLO26's loss on the likelihood of the keypoints' errors",
                        .evolution = {{0.25, 4}}});
  }

  std::vector<LossTerm> loss_terms() const override {
    std::vector<LossTerm> terms = PoseHead::loss_terms();
    terms.push_back({"rle", "Likelihood loss"});
    return terms;
  }

  Values assign(const TaskAlign& op, const Values& operands, const Forward& forward, const Branch& branch,
                const Targets& targets, const LossSettings& /*settings*/) const override {
    const KeypointAlign by_keypoints{op, forward.extras.values_per_keypoint, mask_area_per_box_area};
    return targets.rows.graph->add(
        by_keypoints, joined({operands, {keypoint_labels(forward, targets)}, branch.maps.extra_outputs}));
  }

  Loss branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                   const LossSettings& settings) const override {
    const Loss others = PoseHead::branch_loss(forward, branch, targets, settings);
    // Outside training, the model has neither sigmas nor a flow.
    if (!forward.flow)
      return combined(others, Loss::of(forward, {full(*others.total.graph, others.total.type(), 0)}));
    const Value rle = rle_loss(forward, {forward.grid, forward.extras.values_per_keypoint, branch.kept()},
                               assigned_gt(others), keypoint_labels(forward, targets),
                               joined({branch.maps.extra_outputs, branch.maps.training_outputs}));
    return combined(others, Loss::of(forward, {rle * settings.hyperparameters.at("rle")}));
  }
};

const RegisterModules pose_modules{head_module<PoseHead>("Pose", build_pose, 2),
                                   head_module<Pose26Head>("Pose26", build_pose26, 2)};

}  // namespace
}  // namespace yoke
