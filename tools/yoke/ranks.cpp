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
  add("--nnodes", options.machines, "Machines in the job")->check(CLI::Range(1, 1024));
  add("--node-rank,--node_rank", options.machine_rank, "This machine's number, from 0")
      ->check(CLI::Range(0, 1023));
  add("--master-addr,--master_addr", options.host, "The address of machine 0");
  add("--master-port,--master_port", options.port, "Where it listens. Default: 29500")
      ->check(CLI::Range(1, 65535));
  // torch.distributed.launch adds this, and sets $LOCAL_RANK too.
  command.add_option("--local_rank,--local-rank")->group("");
}

Json RankFlags::run(const TrainConfig& config, const std::function<Json(Session&)>& work) const {
  const std::optional<LaunchedRank> launched = LaunchedRank::of_this_process();
  RankOptions wanted = options;
  wanted.processes = local_rank_count(config);
  wanted.hang_timeout = config.hang_timeout;
  const LocalRanks ranks = find_local_ranks(wanted);
  if (ranks.count > 1) {
    launch_ranks(ranks);
    return {};
  }
  SessionHooks hooks = terminal_hooks();
  hooks.on_fatal = [&](const ExitStatus& failure) { exit_failed_rank(failure, ranks.first, launched); };
  Session session(device_choice_of(config).opener(), std::move(hooks));
  Json result;
  run_as_rank(session, ranks.first, wanted.hang_timeout, [&] { result = work(session); });
  return ranks.first.rank == 0 ? result : Json();
}

}  // namespace yoke
