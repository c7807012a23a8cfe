// Trains a model.
//
//   TrainConfig config;
//   set(config, "cfg", "yolo11n");
//   set(config, "data", "data.yaml");
//   const TrainSummary summary = train(prepare_run(config), session, standard_callbacks(config));
//
// trainer.cpp gets a run ready, and training_loop.cpp runs its epochs.
#pragma once

#include "engine/session.h"
#include "train/callback.h"
#include "train/prepared_run.h"

namespace yoke {

/// Everything that can be refused is refused before the first step, and before a folder is made. A run that
/// is stopped by the session's stop token is saved, and then throws with a message that says how to resume
/// it.
///
/// All ranks call this together. Only rank 0 writes files and calls `callbacks`, and only its summary is
/// whole.
TrainSummary train(const PreparedRun& run, Session& session, const Callbacks& callbacks = {});

}  // namespace yoke
