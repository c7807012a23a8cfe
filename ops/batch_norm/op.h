// Batch norm is four separate steps: the batch's moments, their merge over the ranks, the update of the
// running moments, and the normalisation itself, which is fused with the activation. Only the last is ever
// recomputed.
#pragma once

#include "engine/graph.h"
#include "ops/activation/activation.h"
#include "ops/collective/op.h"

namespace yoke {

/// (x) -> (mean, biased variance) of each channel. Their gradient is part of BatchNorm's.
struct BatchMoments {
  static constexpr auto name = "batch_moments";
  static constexpr OpTraits traits{.stops_gradient = true};

  Types infer(const Types& inputs) const;
};

/// (x, mean, variance, weight, bias) -> activation((x - mean) / sqrt(variance + epsilon) * weight + bias)
struct BatchNorm {
  static constexpr auto name = "batch_norm";
  static constexpr bool is_cheap = true;
  /// The gradient ops have the same first inputs, and then the last three.
  struct In {
    enum { x, mean, variance, weight, bias, dy, dweight, dbias };
  };
  Activation activation;
  double epsilon = 1e-3;
  /// Whether the moments are those of `x` itself, as in training, or constants.
  bool moments_of_input = true;
  BatchShare share = {};

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {In::x}}; }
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
  Sharing sharing(const Types& /*inputs*/) const {
    return {.overwrites = {BatchNorm::In::x, BatchNorm::In::dy}};
  }
};

/// (running mean, running variance, mean, variance): moves the first two towards the last two. A moment that
/// is not finite is left out, since one bad batch would spoil them for good.
struct UpdateRunningMoments {
  static constexpr auto name = "update_running_moments";
  static constexpr OpTraits traits{.is_effect = true};
  struct In {
    enum { running_mean, running_variance, mean, variance };
  };
  double momentum = 0.03;
  /// Bessel's correction, which the batch's variance is multiplied by.
  double unbias = 1;

  Types infer(const Types& inputs) const;
};

/// (running mean, running variance, x) -> BatchMoments of x. It also does UpdateRunningMoments' work, which
/// saves a launch where no other rank's moments come in between.
struct TrackMoments {
  static constexpr auto name = "track_moments";
  static constexpr OpTraits traits{.is_effect = true, .stops_gradient = true};
  UpdateRunningMoments update;

  Types infer(const Types& inputs) const;
};

struct BatchNormState {
  Value weight, bias, running_mean, running_variance;
};

/// With `norm.moments_of_input`, also moves the running moments by `momentum` towards the batch's.
Value batch_norm(Value x, const BatchNormState& state, const BatchNorm& norm, double momentum);

}  // namespace yoke
