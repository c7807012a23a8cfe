// A genetic search for hyperparameters, as upstream's --evolve does it.
#pragma once

#include "train/trainer.h"

namespace yoke {

/// Trains `config.generations` times, each with a mutation of one of the five fittest generations so far. A
/// folder that is reused goes on from its evolve.csv. `callbacks` see every generation's run, and then
/// `on_generation`.
///
/// All ranks call this together, and only rank 0's summary is whole.
TrainSummary evolve(const PreparedRun& run, Session& session, const Callbacks& callbacks = {});

}  // namespace yoke
