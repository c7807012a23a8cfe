// How each model family writes its model files and names its weights, and the numerics that those weights
// assume. A family's loss is its head's business (tasks/detect/), and its training recipe is in
// train/recipe/.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "ops/activation/activation.h"

namespace yoke {

struct Dialect {
  std::string_view name;
  /// The shipped hyperparameter file that the family's runs start from.
  std::string_view default_hyperparameters;

  // Syntax

  /// Whether the family's model files are Darknet's .cfg, and not YAML.
  bool is_cfg = false;
  /// What the names in its state dicts start with.
  std::string_view root = "model";
  /// Whether Conv's sixth argument is its dilation, with the activation after it.
  bool conv_takes_dilation = false;
  /// The first kernel size of a Bottleneck that is a layer of its own.
  int bottleneck_kernel = 1;
  /// Whether an SPPF that is given its number of pools, as YOLO26's is, has no activation after its first
  /// convolution.
  bool has_linear_sppf = false;

  // Numerics

  /// Conv's activation, unless the model file names another.
  Activation activation = activations::silu;
  double norm_epsilon = 1e-3;
  /// The running variance of a new batch norm. Most trainers measure their strides by running the new model
  /// on zeros, which leaves it at 0.9.
  double first_variance = 0.9;
  /// Whether boxes are decoded and maps are pooled as Darknet itself does it.
  bool is_native_darknet = false;
};

inline constexpr Dialect yolov5_dialect{
    .name = "yolov5",
    .default_hyperparameters = "hyp.scratch-low",
    .conv_takes_dilation = true,
};

inline constexpr Dialect yolov7_dialect{
    .name = "yolov7",
    .default_hyperparameters = "hyp.scratch.p5",
};

inline constexpr Dialect scaled_yolov4_dialect{
    .name = "scaled-yolov4",
    .default_hyperparameters = "hyp.scratch.scaled",
    .activation = activations::mish,
};

/// A .cfg file as Scaled-YOLOv4's PyTorch code reads it, which decodes boxes as YOLOv5 does.
inline constexpr Dialect darknet_dialect{
    .name = "darknet",
    .default_hyperparameters = "hyp.scratch.darknet",
    .is_cfg = true,
    .root = "module_list",
    .activation = activations::mish,
    .norm_epsilon = 1e-4,
    .first_variance = 1,
};

/// A .cfg file as Darknet's .weights files need it: with `scale_x_y`, `new_coords`, and pooling that ignores
/// its padding.
inline constexpr Dialect native_darknet_dialect = [] {
  Dialect dialect = darknet_dialect;
  dialect.name = "darknet-native";
  dialect.norm_epsilon = 1e-5;
  dialect.is_native_darknet = true;
  return dialect;
}();

/// YOLOv8 and YOLO11.
inline constexpr Dialect ultralytics_dialect{
    .name = "ultralytics",
    .default_hyperparameters = "hyp.ultralytics",
    .conv_takes_dilation = true,
    .bottleneck_kernel = 3,
    .has_linear_sppf = true,
    .first_variance = 1,
};

inline constexpr std::array dialects{&ultralytics_dialect,   &yolov5_dialect,  &yolov7_dialect,
                                     &scaled_yolov4_dialect, &darknet_dialect, &native_darknet_dialect};

/// Refuses an unknown name, saying `where` it was given.
const Dialect& find_dialect(std::string_view name, const std::string& where);

}  // namespace yoke
