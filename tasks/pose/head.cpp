// `Pose`, the head of YOLOv8 and YOLO11 for keypoints. The boxes alone decide the assignment, and each
// assigned point then learns all the keypoints of its object.

#include <fmt/ranges.h>

#include "data/read/keypoint_layout.h"
#include "graph/module_tree.h"
#include "ops/elementwise/op.h"
#include "ops/keypoint_loss/op.h"
#include "tasks/detect/dfl_head.h"

namespace yoke {
namespace {

/// [classes, kpt_shape]
Value build_pose(const Layer& layer) {
  const auto [count, dimensions] = layer.scope.file().keypoint_shape;
  build_dfl_head(layer, {PointExtras::Kind::keypoints, count * dimensions, dimensions});
  const std::vector<int> shape{count, dimensions};
  declare_attributes(layer.scope, {{"kpt_shape", shape}, {"nk", int64_t{count} * dimensions}});
  declare_model(layer.scope, "PoseModel", {{"kpt_shape", shape}});
  return {};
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
    const int values = forward.extras.values_per_keypoint;
    const Value keypoints = targets.add_object_input("keypoints", {forward.extras.width / values, 3});
    const Values sums = keypoints.graph->add(
        KeypointLoss{forward.grid, values},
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
            "{}: Pose needs a 'kpt_shape' at the top of the file, such as [17, 3]", last.where);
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

const RegisterModules pose_module{head_module<PoseHead>("Pose", build_pose, 2)};

}  // namespace
}  // namespace yoke
