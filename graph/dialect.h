#pragma once

#include <string_view>

#include "ops/detection/box.h"

namespace yoke {

/// Everything that differs between the model families, so that their published recipes and weights carry
/// over.
struct Dialect {
  std::string_view name;

  /// Whether the state dict also holds the anchors in pixels.
  bool has_anchor_grid;
  /// Class logits start at ln(0.6 / (classes - this)).
  double class_prior_offset;
  /// Whether Conv's sixth argument is its dilation, with the activation after it.
  bool conv_takes_dilation;
  IouEpsilons epsilons;
  /// Whether SimOTA is used unless the hyperparameters say `loss_ota: 0`.
  bool offers_sim_ota;
  /// Whether a one-class model's score is its objectness alone.
  bool one_class_scores_objectness;

  std::string_view default_hyperparameters;
  bool cosine_schedule;
  int shortest_warmup;
  /// Zero for no clipping.
  double max_gradient_norm;
  /// Steps fall on multiples of the accumulation count, instead of that many iterations apart.
  bool steps_on_multiples;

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
    .shortest_warmup = 1000,
    .max_gradient_norm = 0,
    .steps_on_multiples = true,
    .extra_zoom = 0.1,
    .max_box_aspect = 20,
    .mixup_shape = 8,
    .mosaic_of_9 = 0.2,
};

}  // namespace yoke
