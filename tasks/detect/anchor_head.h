// The head of YOLOv4, YOLOv5 and YOLOv7. Each cell predicts, for each of its anchors, a box as a multiple of
// that anchor, an objectness, and the classes' probabilities given an object.
#pragma once

#include "graph/families/dialect.h"
#include "graph/head.h"
#include "ops/detection/box.h"

namespace yoke {

/// Where the families' anchor heads differ.
struct AnchorStyle {
  /// Whether state dicts hold the anchors in cells, and whether also in pixels.
  bool stores_anchors = true, stores_anchor_grid = false;
  /// Class logits start at ln(0.6 / (classes - this)).
  double class_prior_offset = 0.99;

  IouEpsilons epsilons;
  /// Whether the loss's gains are Scaled-YOLOv4's: not scaled by the image size, and with other weights for
  /// the levels.
  bool has_yolov4_gains = false;
  /// Whether a centre exactly on a grid line matches its own cell twice.
  bool repeats_on_grid_lines = true;
  /// Whether SimOTA assigns the targets, unless the hyperparameters say `loss_ota: 0`.
  bool offers_sim_ota = false;

  /// Whether a one-class model's score is its objectness alone.
  bool one_class_scores_objectness = false;
  bool augment_drops_levels = false;
  std::string_view onnx_output = "output";
};

class AnchorHead : public Head {
 public:
  AnchorHead(const Dialect& dialect, const AnchorStyle& style);

  const AnchorStyle& style() const { return style_; }

  std::vector<LossTerm> loss_terms() const override;
  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override;
  Predictions decode(const Forward& forward) const override;
  bool skips_unlabelled() const override { return true; }

  std::vector<HeadHyperparameter> hyperparameters() const override { return hyperparameters_; }
  void check_given(const HeadSettings& given, const std::string& source) const override;
  void configure(ModelFile& file, const HeadSettings& hyperparameters) const override;
  void fit_to_data(const FitRequest& request, StateDict& state) const override;
  std::map<std::string, double> review_data(const Model& model, const HeadSettings& hyperparameters,
                                            std::span<const BoxSize> box_sizes,
                                            const StateDict* weights) const override;
  OnnxLayout onnx_layout() const override { return {std::string(style_.onnx_output)}; }

  void read_model_keys(const YamlFile& yaml, ModelFile& file) const override;
  int output_channels(const ModelFile& file, int classes) const override;
  /// The auxiliary heads, which serve only training.
  std::vector<std::string> optional_branches() const override { return {"m2"}; }

 private:
  AnchorStyle style_;
  std::vector<HeadHyperparameter> hyperparameters_;
};

}  // namespace yoke
