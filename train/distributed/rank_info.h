#pragma once

#include <optional>
#include <string>

namespace yoke {

/// One process's place in a job.
struct RankInfo {
  int rank = 0, size = 1;
  /// Among the ranks that the same launcher started on this machine.
  int local_rank = 0;
  /// Where rank 0 listens. Without a host, that is a socket of this machine and user, named by `job`.
  std::string host = {};
  int port = 0;
  /// What the launcher calls the job, which is part of its key.
  std::string job = {};
};

/// The most ranks on one machine.
constexpr int max_processes = 256;

/// What the flags say about a job.
struct RankOptions {
  /// On each machine; zero leaves that to a launcher, if there is one.
  int processes = 0;
  std::optional<int> machines, machine_rank, port;
  std::string host;
  /// Seconds without any progress that count as a hang.
  double hang_timeout = 120;
};

/// The consecutive ranks that a process stands for. If there are several, it must start a process for each.
struct LocalRanks {
  RankInfo first;
  int count = 1;
};

/// Combines `options` with the environment variables of torchrun, mpirun or srun. Without any of those, the
/// job has one rank.
LocalRanks find_local_ranks(const RankOptions& options);

}  // namespace yoke
