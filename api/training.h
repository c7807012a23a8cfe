// All that `yoke train` does once its flags are parsed.
//
//   const PreparedRun run = prepare_run(config);
//   Session session = ...;   // on the device that run.config names
//   const TrainSummary summary = run_training(run, session, {std::make_shared<MyCallback>()});
#pragma once

#include "train/trainer.h"

namespace yoke {

/// Trains or, if the config asks for that, searches for hyperparameters. It writes the usual log and reports,
/// and calls the `extra` callbacks after those.
TrainSummary run_training(const PreparedRun& run, Session& session, const Callbacks& extra = {});

}  // namespace yoke
