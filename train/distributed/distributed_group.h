// Runs a session as one rank of a job. Something else starts the processes: the command, torchrun, mpirun or
// srun.
//
//   const LocalRanks ranks = find_local_ranks(options);
//   run_as_rank(session, ranks.first, options.hang_timeout, [&] { train(config, session); });
#pragma once

#include <functional>

#include "engine/session.h"
#include "train/distributed/rank_info.h"

namespace yoke {

/// Waits for the other ranks, opens the session's device and connects it to theirs, and calls `work` within
/// the session's scope. Returns when all ranks have finished. If any of them throws, dies or hangs, each
/// calls its session's `on_fatal` hook, and then throws the same message. A job of one rank just calls
/// `work`.
void run_as_rank(Session& session, const RankInfo& rank_info, double hang_timeout,
                 const std::function<void()>& work);

}  // namespace yoke
