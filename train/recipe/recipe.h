// How each family's own trainer schedules, clips and augments, where its hyperparameter files have no key for
// that. yoke follows it so that published hyperparameters give the published results.
#pragma once

#include "graph/families/dialect.h"

namespace yoke {

struct Recipe {
  // Schedule

  bool cosine_schedule = false;
  /// Whether a linear schedule reaches `lrf` in the last epoch, and not after it.
  bool line_ends_early = false;
  /// In iterations.
  int shortest_warmup = 0;
  /// Whether the warm-up ends before the last epoch, and aims at an accumulation count that is whole and no
  /// longer than the run.
  bool fits_warmup_to_run = false;
  /// Whether optimiser steps fall on multiples of the accumulation count, instead of that many iterations
  /// apart.
  bool steps_on_multiples = false;
  /// Whether each epoch ends with an optimiser step and the next starts at its own learning rate. The older
  /// trainers drop the gradient that is left, and change the rate an epoch late.
  bool closes_epochs = false;

  // Optimiser

  /// Whether the optimiser and its learning rate follow from the run's length and classes, unless they are
  /// given.
  bool picks_optimizer = false;
  /// Zero for no clipping.
  double max_gradient_norm = 0;
  /// Whether the batch norms of layers that --freeze names use and keep their running statistics.
  bool freezes_norms = false;

  // Augmentation

  /// How many of the last epochs have no mosaic.
  int close_mosaic = 0;
  /// Added to the upper end of the random scale.
  double extra_zoom = 0;
  /// Augmented boxes with a larger aspect ratio are dropped.
  double max_box_aspect = 100;
  /// Mixup's blend weight is drawn from Beta(this, this).
  int mixup_shape = 32;
  /// The fraction of mosaics that have nine images instead of four.
  double mosaic_of_9 = 0;
};

const Recipe& recipe_of(const Dialect& dialect);

}  // namespace yoke
