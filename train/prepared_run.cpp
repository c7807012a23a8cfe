#include "train/prepared_run.h"

#include "train/config/settings.h"

namespace yoke {
namespace {

/// As upstream, --resume with --evolve means to go on with the generations that the folder holds.
void prepare_search(TrainConfig& config) {
  if (given_as(config, "project") == nullptr && config.project == TrainConfig().project)
    config.project = "runs/evolve";
  require(config.resume.value_or("").empty(),
          "--evolve goes on from the folder that --name gives, not from a file");
  if (config.resume) config.exist_ok = true;
  config.resume.reset();
}

void check_combination(const TrainConfig& config) {
  const bool evolves = config.generations > 0;
  require(config.resume || !config.data.empty(), "--data is required; see yoke train --help");
  require(config.patience == 0 || !(evolves || config.validate_last_only),
          "--patience needs a score after each epoch, which {} does not give; leave one out",
          evolves ? "--evolve" : "--noval");
  require(config.save_period <= 0 || !evolves,
          "--save-period cannot go with --evolve, which keeps only the best weights");
}

}  // namespace

PreparedRun prepare_run(TrainConfig config) {
  if (config.generations > 0) prepare_search(config);
  check_combination(config);
  PreparedRun run{std::move(config)};
  if (run.config.resume) run.stopped = StoppedRun::open(run.config);
  return run;
}

}  // namespace yoke
