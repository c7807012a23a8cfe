// Starts a machine's ranks. The launcher runs its own command line again for each, with $YOKE_LAUNCHED_RANK
// saying which rank that process is, and then only watches them.
#pragma once

#include <optional>

#include "engine/process_group.h"
#include "train/distributed/rank_info.h"

namespace yoke {

/// Returns when all the ranks have succeeded. Otherwise it ends the rest, and throws the first failure. It
/// passes SIGINT, SIGTERM and SIGHUP on to them.
void launch_ranks(const LocalRanks& ranks);

struct LaunchedRank {
  RankInfo rank_info;
  /// Where a failure is written for the launcher to print.
  int failure_pipe = -1;

  /// What this process was started as, if yoke's launcher started it.
  static std::optional<LaunchedRank> of_this_process();
  void report(const ExitStatus& failure) const;
};

}  // namespace yoke
