// The anchor-free head of YOLOv8 and YOLO11. Each cell predicts its classes, and for each side of its box a
// distribution over distances (DFL, arXiv:2006.04388). Task-aligned assignment (TAL) picks the positives.
#pragma once

#include "graph/modules.h"

namespace yoke {

class DflHead : public Head {
 public:
  /// The assigner enlarges the sides of a target that are under the stride of `min_side_level`.
  explicit DflHead(int min_side_level = 1);

  std::vector<LossTerm> loss_terms() const override;
  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override;
  Predictions decode(const Forward& forward) const override;

  std::vector<HeadHyperparameter> hyperparameters() const override { return hyperparameters_; }
  void check_given(const HeadSettings& given, const std::string& source) const override;
  void configure(ModelFile& file, const HeadSettings& hyperparameters) const override;
  OnnxLayout onnx_layout() const override { return {.is_ultralytics = true}; }

  void read_model_keys(const YamlFile& yaml, ModelFile& file) const override;
  std::optional<ModelFile> with_widths_of(const ModelFile& file, const StateDict& weights) const override;
  /// Keypoints, angles and masks have branches of their own.
  std::vector<std::string> optional_branches() const override { return {"cv4", "proto"}; }

 private:
  int min_side_level_;
  std::vector<HeadHyperparameter> hyperparameters_;
};

/// Builds the head's layers: on each level, a branch for boxes and one for classes.
void build_dfl_head(const Layer& layer);

}  // namespace yoke
