#pragma once

#include <array>

#include "engine/graph.h"

namespace yoke {

enum class Optimizer { sgd, adam, adamw, rmsprop, adamax, nadam, radam, musgd };
constexpr std::array optimizer_names{"SGD", "Adam", "AdamW", "RMSProp", "Adamax", "NAdam", "RAdam", "MuSGD"};
constexpr const char* name_of(Optimizer method) {
  return optimizer_names.at(static_cast<size_t>(method));
}

/// One step of an optimiser as PyTorch defines it, over flat buffers of [rows, width], in a single pass.
/// SGD's is:
///
///     g = clip(gradient / loss_scale) + decay * w;  v = momentum * v + g;  w -= rate * (g + momentum * v)
///     ema = ema_decay * ema + (1 - ema_decay) * w;  gradient = 0;  half_weights = w
///
/// For MuSGD, this is the SGD part, which follows a `MuonStep`.
///
/// If the gradient is not finite, the step is skipped. Rows of the weights beyond those of the gradient, such
/// as batch norm's running moments, only go into the EMA.
struct OptimizerStep {
  static constexpr auto name = "optimizer_step";
  static constexpr OpTraits traits{.is_effect = true};
  static constexpr int groups = 3;
  struct In {
    enum {
      weights,
      ema,
      gradient,
      velocity,     ///< except for SGD, followed by the mean squared gradient or by Muon's momentum
      settings,     ///< by `Setting`
      squares,      ///< values whose sum is the gradient's squared norm
      scaler,       ///< by `Scaler`
      rate_boosts,  ///< only for MuSGD: how many times the first group's rate each row adds to its own
    };
  };
  /// Positions in `settings`. They come from a device buffer, so one plan serves the whole schedule.
  enum Setting { first_rate = 0, momentum = groups, ema_decay, setting_count };
  /// Positions in `scaler`.
  enum Scaler { loss_scale, steps_since_overflow, dropped_steps, taken_steps, scaler_count };

  /// The row at which each parameter group ends.
  std::array<int64_t, groups> group_ends{};
  std::array<double, groups> decay{};
  /// Zero for no clipping.
  double max_norm = 0;
  /// If not zero, the loss scale halves at an overflow and doubles after this many steps without one.
  int scale_growth_steps = 0;
  Optimizer method = Optimizer::sgd;

  /// The position of an optional last input: a 16-bit copy of the first rows of the weights.
  size_t half_weights_input() const { return In::rate_boosts + (method == Optimizer::musgd ? 1 : 0); }
  Types infer(const Types& inputs) const;
};

/// How many buffers of the gradient's size the optimiser keeps.
constexpr int moments_of(Optimizer method) {
  return method == Optimizer::sgd ? 1 : 2;
}

/// (half_weights, weights): rounds the first rows of the weights into their 16-bit copy.
struct CastWeights {
  static constexpr auto name = "cast_weights";
  static constexpr OpTraits traits{.is_effect = true};

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
