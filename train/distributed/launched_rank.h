// What yoke's own launcher tells each process that it starts, in $YOKE_LAUNCHED_RANK.
#pragma once

#include <optional>

#include "engine/process_group.h"
#include "train/distributed/rank_info.h"

namespace yoke {

struct LaunchedRank {
  RankInfo rank_info;
  /// Where a failure is written for the launcher to print.
  int failure_pipe = -1;

  /// What this process was started as, if yoke's launcher started it.
  static std::optional<LaunchedRank> of_this_process();
  /// The entry of the environment that tells a process this.
  std::string variable() const;

  void report(const ExitStatus& failure) const;
  /// The first that a rank has written to the pipe's other end.
  static std::optional<ExitStatus> read_report(int pipe);
};

}  // namespace yoke
