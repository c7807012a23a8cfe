#include "train/distributed/rank_info.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "engine/error.h"
#include "train/distributed/job_key.h"
#include "train/distributed/launched_rank.h"

namespace yoke {
namespace {

constexpr int default_port = 29500;
constexpr int max_ranks = 4096;

std::string text_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<int> number_variable(const char* name) {
  const std::string text = text_variable(name);
  if (text.empty()) return std::nullopt;
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && *end == 0 && value >= 0, "${} must be a whole number, not '{}'", name,
          text);
  return value;
}

/// The names of the environment variables that a launcher sets.
struct LauncherVariables {
  const char *rank, *size, *local_rank, *local_size, *job;
};

// torchrun, Open MPI, MPICH and Slurm. One may run inside another, so the innermost comes first. Slurm sets a
// step's variables only under srun, not in a batch script.
constexpr std::array launchers{
    LauncherVariables{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    LauncherVariables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                      "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE"},
    LauncherVariables{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", ""},
    LauncherVariables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "", ""},
};

/// "gpu[07-09,12],other" starts with gpu07.
std::string first_host(const std::string& list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

/// What torchrun, mpirun or srun has said about this process.
struct Launched {
  RankInfo rank_info{.host = text_variable("MASTER_ADDR"),
                     .port = number_variable("MASTER_PORT").value_or(default_port)};
  bool is_one_machine = true, is_alone_on_machine = true;
};

/// Slurm knows the machines of its own tasks, and of those of MPICH's mpirun, which starts one helper on each
/// machine as a task of a step.
void read_slurm_step(Launched& launched) {
  RankInfo& rank_info = launched.rank_info;
  if (!number_variable("MPI_LOCALNRANKS"))
    launched.is_one_machine = number_variable("SLURM_STEP_NUM_NODES").value_or(1) == 1;
  if (rank_info.host.empty()) rank_info.host = first_host(text_variable("SLURM_STEP_NODELIST"));
  // Jobs that share a node need ports of their own.
  if (!number_variable("MASTER_PORT"))
    rank_info.port = 20000 + number_variable("SLURM_JOB_ID").value_or(0) % 10000;
  rank_info.job = text_variable("SLURM_JOB_ID") + "." + text_variable("SLURM_STEP_ID");
}

Launched read_launcher() {
  Launched launched;
  for (const LauncherVariables& names : launchers) {
    const std::optional<int> rank = number_variable(names.rank);
    const std::optional<int> size = number_variable(names.size);
    const bool is_slurm = std::string_view(names.rank).starts_with("SLURM");
    const bool is_pmi = std::string_view(names.rank).starts_with("PMI");
    // An interactive shell runs as only one of its step's tasks.
    const std::optional<int> tasks =
        number_variable("SLURM_PTY_PORT") ? std::nullopt : number_variable("SLURM_STEP_NUM_TASKS");
    if (!rank || !size || (is_slurm && !tasks)) continue;
    // srun --mpi=pmi2 sets these two as well, and its own variables say more.
    if (is_pmi && size == tasks && number_variable("SLURM_PROCID") && !number_variable(names.local_size))
      continue;
    require(*rank < *size && *size <= max_ranks,
            "${} is {} and ${} is {}, but a job has ranks from 0 to at most {}", names.rank, *rank,
            names.size, *size, max_ranks - 1);
    RankInfo& rank_info = launched.rank_info;
    rank_info.rank = *rank;
    rank_info.size = *size;
    rank_info.local_rank = number_variable(names.local_rank).value_or(0);
    rank_info.job = text_variable(names.job);
    launched.is_one_machine = number_variable(names.local_size).value_or(1) == *size;
    // If a launcher gives local ranks but not their number, the whole job may be on this machine.
    const int assumed_local_size = number_variable(names.local_rank) ? *size : 1;
    launched.is_alone_on_machine = number_variable(names.local_size).value_or(assumed_local_size) == 1;
    if (is_slurm) launched.is_alone_on_machine = number_variable("SLURM_STEP_NUM_NODES").value_or(1) == *size;
    if ((is_slurm || is_pmi) && tasks) read_slurm_step(launched);
    // torchrun's own store holds the port that it names.
    if (text_variable("TORCHELASTIC_USE_AGENT_STORE") == "True") ++rank_info.port;
    break;
  }
  return launched;
}

}  // namespace

LocalRanks find_local_ranks(const RankOptions& options) {
  if (const auto launched = LaunchedRank::of_this_process()) return {launched->rank_info, 1};
  auto [rank_info, is_one_machine, is_alone_on_machine] = read_launcher();
  // A launcher that starts one process on each machine leaves that machine's ranks to it.
  const int processes = is_alone_on_machine ? std::max(options.processes, 1) : 1;
  if (is_alone_on_machine && (options.machines || options.machine_rank)) {
    require(options.machine_rank || options.machines == rank_info.size,
            "--nnodes needs --node-rank: 0 on the machine at --master-addr, and 1, 2, ... on the others");
    rank_info.size = options.machines.value_or(rank_info.size);
    rank_info.rank = options.machine_rank.value_or(rank_info.rank);
    require(rank_info.rank < rank_info.size, "--node-rank {} must be below --nnodes, which is {}",
            rank_info.rank, rank_info.size);
    is_one_machine = rank_info.size == 1;
  }
  if (!options.host.empty()) rank_info.host = options.host;
  rank_info.port = options.port.value_or(rank_info.port);
  if (is_one_machine) {
    // One machine's ranks use a local socket that is named after the job, unless a port is asked for or the
    // job has no name.
    if (rank_info.size == 1) rank_info.job = random_token();
    rank_info.host = options.port || rank_info.job.empty() ? "127.0.0.1" : "";
  }
  require(is_one_machine || !rank_info.host.empty(),
          "a job on several machines needs --master-addr, that of rank 0");
  rank_info.rank *= processes;
  rank_info.size *= processes;
  return {rank_info, processes};
}

}  // namespace yoke
