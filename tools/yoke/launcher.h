// Starts a machine's ranks. The launcher runs its own command line again for each, with $YOKE_LAUNCHED_RANK
// saying which rank that process is, and then only watches them.
#pragma once

#include <vector>

#include "train/distributed/launched_rank.h"

namespace yoke {

/// Returns when all the ranks have succeeded. Otherwise it ends the rest, and throws the first failure. It
/// passes SIGINT, SIGTERM and SIGHUP on to them. If `other_program` has a path and its arguments, the ranks
/// run that instead.
void launch_ranks(const LocalRanks& ranks, const std::vector<std::string>& other_program = {});

}  // namespace yoke
