#pragma once

#include <nlohmann/json_fwd.hpp>

#include "train/resume.h"

namespace yoke {

/// The settings and progress of a finished run, as an unfinished one's checkpoint holds them. The final
/// weights are kept small, so these come from opt.yaml, hyp.yaml and results.csv in the run's folder.
nlohmann::json describe_finished_run(const StoppedRun& run);

}  // namespace yoke
