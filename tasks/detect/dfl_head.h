// The anchor-free head of YOLOv8 and YOLO11. Each cell predicts its classes, and for each side of its box a
// distribution over distances (DFL, arXiv:2006.04388). Task-aligned assignment (TAL) picks the positives.
//
// YOLOv10 (arXiv:2405.14458) and YOLO26 add a one-to-one branch: a copy of the head's layers that is assigned
// one point for each object, and so predicts without NMS. The loss mixes those of the two branches.
//
// The heads of masks, keypoints and rotated boxes derive from it, and add the branch `cv4`:
//
//   Value build(const Layer& layer) {
//     build_dfl_head(layer, {PointExtras::Kind::coefficients, 32});  // fills in `extra_outputs`
//     return {};
//   }
//   struct MaskHead : DflHead {
//     MaskHead() { add_hyperparameter({.name = "mask", .default_value = 1}); }
//     std::vector<LossTerm> loss_terms() const override { return box_terms_and({{"mask", "Mask loss"}}); }
//     Loss branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
//                      const LossSettings& settings) const override {
//       const Loss boxes = DflHead::branch_loss(forward, branch, targets, settings);
//       return combined(boxes, Loss::of(forward, {mask_term(branch.maps, assigned_gt(boxes))}));
//     }
//   };
#pragma once

#include "ops/task_align/op.h"
#include "tasks/detect/dfl_layers.h"

namespace yoke {

class DflHead : public Head {
 public:
  /// The assigner enlarges the sides of a target that are under the stride of `min_side_level`.
  explicit DflHead(int min_side_level = 1);

  std::vector<LossTerm> loss_terms() const override;
  std::vector<LossTerm> loss_terms_for(const ModelFile& file) const override;
  /// With two branches, the terms are those of the one-to-one branch.
  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override;
  /// The extras are decoded too, and named "coefficients", "keypoints" or "angle".
  Predictions decode(const Forward& forward) const override;
  bool skips_unlabelled() const override { return true; }

  std::vector<HeadHyperparameter> hyperparameters() const override { return hyperparameters_; }
  void check_given(const HeadSettings& given, const std::string& source) const override;
  void configure(ModelFile& file, const HeadSettings& hyperparameters) const override;
  OnnxLayout onnx_layout() const override { return {.is_ultralytics = true}; }

  void read_model_keys(const YamlFile& yaml, ModelFile& file) const override;
  std::optional<ModelFile> with_widths_of(const ModelFile& file, const StateDict& weights) const override;
  /// Keypoints, angles and masks have branches of their own.
  std::vector<std::string> optional_branches() const override { return {"cv4", "proto"}; }

 protected:
  struct Branch {
    const HeadMaps& maps;
    bool is_one_to_one;

    /// How many points a target picks, and how many it keeps on average at most.
    int top_k() const { return is_one_to_one ? 7 : 10; }
    int kept() const { return is_one_to_one ? 1 : top_k(); }
  };

  virtual Loss branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                           const LossSettings& settings) const;
  /// Adds `op` on `operands`, or another op that has the same outputs; see ops/task_align/assigner.h.
  virtual Values assign(const TaskAlign& op, const Values& operands, const Forward& forward,
                        const Branch& branch, const Targets& targets, const LossSettings& settings) const;
  /// What `branch_loss` gives. With `angles`, the boxes are rotated; ops/detection/point_boxes.h lists those
  /// operands.
  Loss box_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                const LossSettings& settings, const Values& angles) const;
  /// What the one-to-many branch's loss is multiplied by in training, if there are two branches.
  static Value one_to_many_share(const Targets& targets, const LossSettings& settings);
  void add_hyperparameter(HeadHyperparameter key) { hyperparameters_.push_back(std::move(key)); }
  /// This head's own terms, and then `more`.
  std::vector<LossTerm> box_terms_and(const std::vector<LossTerm>& more) const;
  /// The loss of the boxes and classes, followed by the terms of another.
  static Loss combined(const Loss& boxes, const Loss& more);
  /// For each cell of the grid, the row of the targets that it is assigned to, or -1.
  static Value assigned_gt(const Loss& boxes) { return boxes.assignment.at("matches"); }

 private:
  int min_side_level_;
  std::vector<HeadHyperparameter> hyperparameters_;
};

}  // namespace yoke
