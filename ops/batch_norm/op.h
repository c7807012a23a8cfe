// Batch norm in separate steps: moments, their merge over the ranks, running update, and apply (fused with
// the activation). Only apply is ever repeated.
#pragma once

#include "engine/graph.h"
#include "ops/activation/activation.h"
#include "ops/collective/op.h"

namespace yoke {

/// (x) -> (mean, biased variance) of each channel. Their gradient is part of BatchNorm's.
struct BatchMoments {
  static constexpr auto name = "batch_moments";
  static constexpr bool stops_gradient = true;

  Types infer(const Types& inputs) const;
};

/// (x, mean, variance, weight, bias) -> activation((x - mean) / sqrt(variance + epsilon) * weight + bias)
struct BatchNorm {
  static constexpr auto name = "batch_norm";
  static constexpr bool is_cheap = true;
  Activation activation;
  double epsilon = 1e-3;
  /// Whether the moments are those of `x` itself, as in training, or constants.
  bool moments_of_input = true;
  BatchShare share = {};

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

/// (x, mean, variance, weight, bias, dy) -> (dweight, dbias)
struct BatchNormParameterGrad {
  static constexpr auto name = "batch_norm_parameter_grad";
  BatchNorm norm;

  Types infer(const Types& inputs) const;
};

/// (x, mean, variance, weight, bias, dy, dweight, dbias) -> dx. With synchronised moments, the last two are
/// those of all ranks.
struct BatchNormInputGrad {
  static constexpr auto name = "batch_norm_input_grad";
  BatchNorm norm;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0, 5}}; }
};

/// (running mean, running variance, mean, variance): moves the first two towards the last two. A moment that
/// is not finite is left out, since one bad batch would spoil them for good.
struct UpdateRunningMoments {
  static constexpr auto name = "update_running_moments";
  static constexpr bool is_effect = true;
  double momentum = 0.03;
  /// What the batch's variance is multiplied by.
  double unbias = 1;

  Types infer(const Types& inputs) const;
};

/// (running mean, running variance, x) -> BatchMoments of x. It also does UpdateRunningMoments' work, which
/// saves a launch where no other rank's moments come in between.
struct TrackMoments {
  static constexpr auto name = "track_moments";
  static constexpr bool is_effect = true;
  static constexpr bool stops_gradient = true;
  UpdateRunningMoments update;

  Types infer(const Types& inputs) const;
};

struct BatchNormState {
  Value weight, bias, running_mean, running_variance;
};

/// With `norm.moments_of_input`, also moves the running moments by `momentum` towards the batch's.
Value batch_norm(Value x, const BatchNormState& state, const BatchNorm& norm, double momentum);

}  // namespace yoke
