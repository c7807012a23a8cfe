// The head of rotated boxes: that of upright boxes, with a branch that predicts each point's angle. The
// assigner and the loss are the usual ones, with the geometry of ops/detection/point_boxes.h.
#include "graph/module_tree.h"
#include "tasks/detect/dfl_head.h"

namespace yoke {
namespace {

class RotatedBoxHead : public DflHead {
 public:
  RotatedBoxHead() {
    add_hyperparameter(
        {.name = "angle", .default_value = 1, .help = "Gain of the angle loss", .evolution = {{0.1, 4}}});
  }

  std::string_view task() const override { return "obb"; }
  std::vector<LossTerm> loss_terms() const override { return box_terms_and({{"angle", "Angle loss"}}); }

  Loss branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                   const LossSettings& settings) const override {
    const Value rotations = targets.add_object_input("rotations", {2});
    return box_loss(forward, branch, targets, settings, joined({branch.maps.extra_outputs, {rotations}}));
  }

  void configure(ModelFile& file, const HeadSettings& hyperparameters) const override {
    DflHead::configure(file, hyperparameters);
    require(hyperparameters.at("iou_loss") == default_settings().at("iou_loss"),
            "the loss of {} measures rotated boxes by ProbIoU, so it has no iou_loss; leave it out",
            file.source.name);
  }
};

/// `IsDirect` is as in PointExtras.
template <bool IsDirect>
Value build_rotated_box_head(const Layer& layer) {
  require(layer.arguments.integer(1, 1) == 1,
          "a rotated box has one angle, so the arguments must be [nc, 1]");
  build_dfl_head(layer, {.kind = PointExtras::Kind::angle, .width = 1, .is_direct = IsDirect});
  declare_attributes(layer.scope, {{"ne", int64_t{1}}});
  declare_model(layer.scope, "OBBModel");
  return {};
}

Module rotated_box_module(std::string_view name, Value (*build)(const Layer&)) {
  Module module = head_module<RotatedBoxHead>(name, build, 2);
  module.only_in = &ultralytics_dialect;
  return module;
}

const RegisterModules rotated_box_modules{rotated_box_module("OBB", build_rotated_box_head<false>),
                                          rotated_box_module("OBB26", build_rotated_box_head<true>)};

}  // namespace
}  // namespace yoke
