#include "tools/yoke/ranks.h"

#include <unistd.h>

#include <thread>

#include "tools/yoke/launcher.h"
#include "tools/yoke/terminal.h"
#include "train/distributed/distributed_group.h"

namespace yoke {
namespace {

/// Under another launcher, a machine's first rank prints a failure. If that rank is lost, the second does.
bool speaks_for_machine(const RankInfo& rank_info, const ExitStatus& failure) {
  const int first_on_machine = rank_info.rank - rank_info.local_rank;
  return rank_info.local_rank == (failure.lost_rank == first_on_machine ? 1 : 0);
}

/// Ends the process wherever its other threads are, so that each machine prints one message.
[[noreturn]] void exit_failed_rank(const ExitStatus& failure, const RankInfo& rank_info,
                                   const std::optional<LaunchedRank>& launched) {
  // The alarm ends the process even if writing to standard error blocks.
  alarm(5);
  if (launched) {
    launched->report(failure);
  } else if (speaks_for_machine(rank_info, failure)) {
    print_failure(failure.message);
  }
  // Closing a socket with unread data resets it, which could cost a peer the message. And a launcher kills
  // the other ranks when one ends, perhaps before they have printed it.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  _exit(failure.status);
}

}  // namespace

void RankFlags::add_to(CLI::App& command) {
  const auto add = [&](const char* names, auto& value, const char* help) {
    return command.add_option(names, value, help)->group("Several ranks");
  };
  add("--nproc-per-node,--nproc_per_node", options.processes,
      "Ranks on this machine. Default: one for each GPU named")
      ->check(CLI::Range(1, max_processes));
  add("--nnodes", options.machines, "Machines in the job")->check(CLI::Range(1, 1024));
  add("--node-rank,--node_rank", options.machine_rank, "This machine's number, from 0")
      ->check(CLI::Range(0, 1023));
  add("--master-addr,--master_addr", options.host, "The address of machine 0");
  add("--master-port,--master_port", options.port, "Where it listens. Default: 29500")
      ->check(CLI::Range(1, 65535));
  add("--hang-timeout", options.hang_timeout,
      "Seconds without progress, or without an answer, that end the job")
      ->capture_default_str()
      ->check(CLI::Range(1.0, 1e6));
  // torch.distributed.launch adds this, and sets $LOCAL_RANK too.
  command.add_option("--local_rank,--local-rank")->group("");
}

int RankFlags::processes(const DeviceChoice& device) const {
  const auto gpus = static_cast<int>(device.gpus().size());
  require(options.processes == 0 || gpus == 0 || gpus == options.processes,
          "--nproc-per-node {} needs as many GPUs, but --device {} names {}", options.processes,
          device.device, gpus);
  return std::max({options.processes, gpus, 1});
}

Json RankFlags::run(const DeviceChoice& device, const std::function<Json(Session&)>& work) const {
  const std::optional<LaunchedRank> launched = LaunchedRank::of_this_process();
  RankOptions wanted = options;
  wanted.processes = processes(device);
  const LocalRanks ranks = launched ? LocalRanks{launched->rank_info, 1} : find_local_ranks(wanted);
  if (ranks.count > 1) {
    launch_ranks(ranks);
    return {};
  }
  SessionHooks hooks = terminal_hooks();
  hooks.on_fatal = [&](const ExitStatus& failure) { exit_failed_rank(failure, ranks.first, launched); };
  Session session(device.opener(), std::move(hooks));
  Json result;
  run_as_rank(session, ranks.first, options.hang_timeout, [&] { result = work(session); });
  return ranks.first.rank == 0 ? result : Json();
}

}  // namespace yoke
