// A genetic search for hyperparameters, as upstream's --evolve does it.
#pragma once

#include "train/trainer.h"

namespace yoke {

struct EvolutionSummary {
  fs::path folder;
  /// All in the folder's evolve.csv, of this run and earlier ones.
  int generations = 0;
  Score best = {};
};

/// Trains `generations` times, each with a mutation of one of the five fittest so far. A folder that is
/// reused goes on from its evolve.csv. All ranks call this together, and only rank 0's summary is whole.
EvolutionSummary evolve(const TrainOptions& options, int generations, Session& session);

}  // namespace yoke
