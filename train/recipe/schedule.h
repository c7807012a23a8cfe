#pragma once

#include <array>

#include "train/recipe/hyperparameters.h"

namespace yoke {

/// What one optimiser step uses.
struct StepSettings {
  /// The learning rate of each Role: weights, batch-norm gains and biases.
  std::array<double, 3> rates{};
  double momentum = 0;
  /// The weight that the old EMA keeps in the new one.
  double ema_decay = 0;
};

/// What happens at one batch.
struct Iteration {
  StepSettings settings;
  /// How many batches' gradients now go into one optimiser step.
  int accumulate = 1;
  /// Whether the optimiser steps after this batch.
  bool steps = false;
};

/// Learning rates, momentum and gradient accumulation over a run, as the model's family has them.
class Schedule {
 public:
  struct Run {
    int epochs, batches_per_epoch, batch_size;
    /// Gradients accumulate until they cover about this many images.
    int nominal_batch_size = 64;
    /// By default, the recipe's.
    std::optional<bool> is_cosine = {};
    /// Whether the momentum rises during the warm-up. Adam's does not.
    bool warms_momentum = true;
  };

  Schedule(const Hyperparameters& hyperparameters, const Recipe& recipe, const Run& run);

  /// The hyperparameter, scaled by the images that a step really covers over the nominal batch size.
  double weight_decay() const;
  int64_t warmup_iterations() const { return warmup_; }
  /// Moves on by one batch.
  Iteration next();

 private:
  double rate(int64_t epoch) const;
  /// How many real batches make one nominal batch. It need not be a whole number.
  double nominal_batches() const;
  /// The batches for each step, when the warm-up's `progress` is from 0 to 1.
  int accumulation(double progress) const;

  Hyperparameters hyperparameters_;
  Recipe recipe_;
  Run run_;
  int64_t warmup_;
  int64_t iteration_ = 0, last_step_ = -1, steps_ = 0;
};

}  // namespace yoke
