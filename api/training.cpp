#include "api/training.h"

#include "report/callbacks.h"
#include "train/evolution.h"

namespace yoke {

TrainSummary run_training(const PreparedRun& run, Session& session, const Callbacks& extra) {
  Callbacks callbacks = standard_callbacks(run.config);
  callbacks.insert(callbacks.end(), extra.begin(), extra.end());
  return run.config.generations > 0 ? evolve(run, session, callbacks) : train(run, session, callbacks);
}

}  // namespace yoke
