#pragma once

#include <optional>
#include <string>

namespace yoke {

/// Why a job ended, and the exit status for it.
struct ExitStatus {
  int status = 1;
  std::string message;
};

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
  /// Where a verdict is written for yoke's own launcher to print; negative under any other.
  int status_pipe = -1;
};

/// On one machine.
constexpr int max_processes = 256;

struct RankOptions {
  /// On each machine; zero leaves that to a launcher, if there is one.
  int processes = 0;
  std::optional<int> machines, machine_rank, port;
  std::string host;
  /// Seconds without any progress that count as a hang.
  double hang_timeout = 120;
};

/// This process's seat: that given by torchrun, mpirun or srun, or else the only one. If `options` asks for
/// several processes, this one starts them, and each returns its seat. It then returns nothing once all have
/// succeeded, or throws the first failure after ending the rest.
std::optional<RankInfo> find_rank(const RankOptions& options);

}  // namespace yoke
