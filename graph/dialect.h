#pragma once

#include <string>
#include <string_view>

#include "ops/activation/activation.h"
#include "ops/detection/box.h"

namespace yoke {

/// Everything that differs between the model families, so that their published recipes and weights carry
/// over.
struct Dialect {
  std::string_view name;

  /// What the names of its state start with.
  std::string_view root = "model";
  /// Of Conv, unless the model file names another.
  Activation activation = activations::silu;
  double norm_epsilon = 1e-3;
  /// Upstream measures its strides by running a new model on zeros, which leaves the running variance at 0.9.
  double first_variance = 0.9;
  bool is_anchor_free = false;
  bool stores_anchors = true;
  /// Whether the state dict also holds the anchors in pixels.
  bool has_anchor_grid;
  /// Class logits start at ln(0.6 / (classes - this)).
  double class_prior_offset;
  /// Whether Conv's sixth argument is its dilation, with the activation after it.
  bool conv_takes_dilation;
  /// The first kernel of a Bottleneck on its own.
  int bottleneck_kernel = 1;
  /// Whether an SPPF that is given its number of pools, as YOLO26's is, has no activation after its first
  /// convolution.
  bool has_linear_sppf = false;
  /// Whether a .cfg's boxes and pools are Darknet's own.
  bool is_native_darknet = false;
  IouEpsilons epsilons;
  /// Task-aligned assignment enlarges the sides of a target that are under this level's stride.
  int min_side_level = 1;
  /// Whether the loss's gains are Scaled-YOLOv4's: not scaled by the image size, and with other weights for
  /// the levels.
  bool has_yolov4_gains = false;
  /// Whether a centre exactly on a grid line matches its own cell twice.
  bool repeats_on_grid_lines = true;
  /// Whether SimOTA is used unless the hyperparameters say `loss_ota: 0`.
  bool offers_sim_ota;
  /// Whether a one-class model's score is its objectness alone.
  bool one_class_scores_objectness;
  /// Whether --augment leaves large objects to the small views, and small ones to the large.
  bool views_drop_levels = false;
  std::string_view onnx_output = "output";

  std::string_view default_hyperparameters;
  bool cosine_schedule;
  /// Whether a linear schedule reaches `lrf` in the last epoch, and not after it.
  bool line_ends_early = false;
  int shortest_warmup;
  /// Whether the warm-up ends before the last epoch, and aims at an accumulation that is whole and no longer
  /// than the run.
  bool fits_warmup_to_run = false;
  /// Whether the batch norms of layers that --freeze names use and keep their running moments.
  bool freezes_norms = false;
  /// Zero for no clipping.
  double max_gradient_norm;
  /// Steps fall on multiples of the accumulation count, instead of that many iterations apart.
  bool steps_on_multiples;

  /// Whether each epoch ends with a step and the next starts at its own rate. The older trainers drop the
  /// gradient that is left, and are an epoch late.
  bool closes_epochs = false;
  /// Whether the optimiser and its rate follow from the run's length and classes, unless they are given.
  bool picks_optimizer = false;
  /// The last epochs, which have no mosaic.
  int close_mosaic = 0;
  /// Added to the upper end of the random scale.
  double extra_zoom;
  /// Augmented boxes thinner than this are dropped.
  double max_box_aspect;
  /// Mixup's share is Beta(this, this).
  int mixup_shape;
  /// The share of mosaics that have nine images instead of four.
  double mosaic_of_9 = 0;
};

inline constexpr Dialect yolov5_dialect{
    .name = "yolov5",
    .has_anchor_grid = false,
    .class_prior_offset = 0.99999,
    .conv_takes_dilation = true,
    .epsilons = {.general = 1e-7, .height = 0, .aspect = 0},
    .offers_sim_ota = false,
    .one_class_scores_objectness = false,
    .views_drop_levels = true,
    .onnx_output = "output0",
    .default_hyperparameters = "hyp.scratch-low",
    .cosine_schedule = false,
    .shortest_warmup = 100,
    .max_gradient_norm = 10,
    .steps_on_multiples = false,
    .extra_zoom = 0,
    .max_box_aspect = 100,
    .mixup_shape = 32,
};

inline constexpr Dialect yolov7_dialect{
    .name = "yolov7",
    .has_anchor_grid = true,
    .class_prior_offset = 0.99,
    .conv_takes_dilation = false,
    .epsilons = {.general = 1e-7, .height = 1e-7, .aspect = 2e-7},
    .offers_sim_ota = true,
    .one_class_scores_objectness = true,
    .default_hyperparameters = "hyp.scratch.p5",
    .cosine_schedule = true,
    .line_ends_early = true,
    .shortest_warmup = 1000,
    .max_gradient_norm = 0,
    .steps_on_multiples = true,
    .extra_zoom = 0.1,
    .max_box_aspect = 20,
    .mixup_shape = 8,
    .mosaic_of_9 = 0.2,
};

inline constexpr Dialect scaled_yolov4_dialect = [] {
  Dialect dialect = yolov7_dialect;
  dialect.name = "scaled-yolov4";
  dialect.activation = activations::mish;
  dialect.epsilons = {.general = 1e-16, .height = 0, .aspect = 0};
  dialect.has_yolov4_gains = true;
  dialect.offers_sim_ota = false;
  dialect.one_class_scores_objectness = false;
  dialect.default_hyperparameters = "hyp.scratch.scaled";
  dialect.extra_zoom = 0;
  dialect.mosaic_of_9 = 0;
  return dialect;
}();

/// A .cfg file as Scaled-YOLOv4's PyTorch code reads it, which decodes boxes as YOLOv5 does.
inline constexpr Dialect darknet_dialect = [] {
  Dialect dialect = scaled_yolov4_dialect;
  dialect.name = "darknet";
  dialect.root = "module_list";
  dialect.norm_epsilon = 1e-4;
  dialect.first_variance = 1;
  dialect.stores_anchors = dialect.has_anchor_grid = false;
  dialect.epsilons = {.general = 1e-9, .height = 1e-9, .aspect = 1e-9};
  dialect.repeats_on_grid_lines = false;
  dialect.default_hyperparameters = "hyp.scratch.darknet";
  return dialect;
}();

/// A .cfg file as Darknet's .weights files need it: with `scale_x_y`, `new_coords`, and pooling that ignores
/// its padding.
inline constexpr Dialect native_darknet_dialect = [] {
  Dialect dialect = darknet_dialect;
  dialect.name = "darknet-native";
  dialect.norm_epsilon = 1e-5;
  dialect.is_native_darknet = true;
  return dialect;
}();

inline constexpr Dialect ultralytics_dialect = [] {
  Dialect dialect = yolov5_dialect;
  dialect.name = "ultralytics";
  dialect.first_variance = 1;
  dialect.is_anchor_free = dialect.has_linear_sppf = true;
  dialect.bottleneck_kernel = 3;
  dialect.views_drop_levels = false;
  dialect.epsilons = {.general = 1e-7, .height = 1e-7, .aspect = 1e-7};
  dialect.default_hyperparameters = "hyp.ultralytics";
  dialect.shortest_warmup = 0;
  dialect.fits_warmup_to_run = dialect.freezes_norms = true;
  dialect.closes_epochs = dialect.picks_optimizer = true;
  dialect.close_mosaic = 10;
  return dialect;
}();

inline constexpr std::array dialects{&ultralytics_dialect,   &yolov5_dialect,  &yolov7_dialect,
                                     &scaled_yolov4_dialect, &darknet_dialect, &native_darknet_dialect};

/// Refuses an unknown name, saying `where` it was given.
const Dialect& find_dialect(std::string_view name, const std::string& where);

}  // namespace yoke
