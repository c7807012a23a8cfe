#pragma once

#include <array>

#include "engine/graph.h"

namespace yoke {

enum class Optimizer { sgd, adam, adamw, rmsprop };
constexpr std::array optimizer_names{"SGD", "Adam", "AdamW", "RMSProp"};
constexpr const char* name_of(Optimizer method) {
  return optimizer_names.at(static_cast<size_t>(method));
}

/// One step of an optimiser as PyTorch defines it, over flat buffers of [rows, width], in a single pass.
/// SGD's is:
///
///     g = clip(gradient / loss_scale) + decay * w;  v = momentum * v + g;  w -= rate * (g + momentum * v)
///     average = keep * average + (1 - keep) * w;  gradient = 0;  narrow = w
///
/// (weights, average, gradient, velocity, settings, squares, scaler[, narrow]), where `squares` sums to
/// the gradient's squared norm and `narrow` is a 16-bit copy of the first rows. Except for SGD, `velocity`
/// has twice the rows, and the second half is the mean squared gradient. Rows of the weights beyond those of
/// the gradient are only averaged. If the gradient is not finite, it is dropped.
struct OptimizerStep {
  static constexpr auto name = "optimizer_step";
  static constexpr bool is_effect = true;
  static constexpr int groups = 3;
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

  Types infer(const Types& inputs) const;
};

/// How many buffers of the gradient's size it keeps.
constexpr int moments_of(Optimizer method) {
  return method == Optimizer::sgd ? 1 : 2;
}

/// (narrow, weights): rounds the first rows of the weights into their 16-bit copy.
struct CastWeights {
  static constexpr auto name = "cast_weights";
  static constexpr bool is_effect = true;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
