#pragma once

#include <array>

#include "train/recipe/hyperparameters.h"

namespace yoke {

/// What one optimiser step uses.
struct StepSettings {
  /// By Role: weight, gain, bias.
  std::array<double, 3> rates{};
  double momentum = 0;
  /// The weight that the old EMA keeps in the new one.
  double ema_decay = 0;
};

struct Iteration {
  StepSettings settings;
  int accumulate = 1;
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
    /// Adam's stays as it is.
    bool warms_momentum = true;
  };

  Schedule(const Hyperparameters& hyperparameters, const Recipe& recipe, const Run& run);

  /// Scaled to the images that a step really covers.
  double weight_decay() const;
  int64_t warmup_iterations() const { return warmup_; }
  /// Moves on by one batch.
  Iteration next();

 private:
  double rate(int64_t epoch) const;
  /// How many batches the nominal one is; not whole.
  double nominal_batches() const;
  /// Part of the way through the warm-up.
  int accumulation(double progress) const;

  Hyperparameters hyperparameters_;
  Recipe recipe_;
  Run run_;
  int64_t warmup_;
  int64_t iteration_ = 0, last_step_ = -1, steps_ = 0;
};

}  // namespace yoke
