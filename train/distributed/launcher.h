#pragma once

#include "train/distributed/rank_info.h"

namespace yoke {

/// Forks `count` ranks from `first` on, and returns in each with its seat. This process watches them, and
/// ends as `find_rank` describes. It must not have started a thread or touched a GPU.
std::optional<RankInfo> launch_ranks(const RankInfo& first, int count);

/// Throws what the command line turns into that message and exit status.
[[noreturn]] void throw_exit_status(const ExitStatus& verdict);

}  // namespace yoke
