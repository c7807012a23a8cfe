#include "tools/yoke/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "engine/error.h"
#include "engine/io/log.h"
#include "tools/yoke/signals.h"

namespace yoke {

namespace {

/// After one rank fails, the others get this long to end by themselves, which tells a cause from its effects.
constexpr double grace_seconds = 1;

bool is_stop_signal(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

/// Waits for the ranks' processes, and works out why the job failed.
class Supervisor {
 public:
  /// `signals` are blocked, so that they can be waited for.
  Supervisor(std::map<pid_t, int> ranks, const sigset_t& signals)
      : ranks_(std::move(ranks)), signals_(signals) {}

  /// Returns when no rank is left.
  void watch() {
    while (!ranks_.empty()) {
      const timespec tick{0, 100'000'000};
      const int signal = sigtimedwait(&signals_, nullptr, &tick);
      if (is_stop_signal(signal)) pass_stop_on(signal);
      reap();
      if (failure_ && since_failure_.seconds() > grace_seconds) kill_all();
    }
  }
  const std::optional<ExitStatus>& failure() const { return failure_; }
  /// Whether the cause is a signal, which only the launcher sees. Otherwise the ranks have reported theirs.
  bool knows_cause() const { return knows_cause_; }

 private:
  void signal_all(int signal) const {
    for (const auto& [process, rank] : ranks_) kill(process, signal);
  }

  void kill_all() {
    signal_all(SIGKILL);
    for (const auto& [process, rank] : ranks_) waitpid(process, nullptr, 0);
    ranks_.clear();
  }

  void pass_stop_on(int signal) {
    was_asked_to_stop_ = true;
    if (signal == SIGINT) ++interrupts_;
    if (interrupts_ < 2) return signal_all(SIGTERM);
    if (!failure_) knows_cause_ = true;
    failure_ = {.message = "interrupted again, so nothing more was saved"};
    kill_all();
  }

  void reap() {
    int status = 0;
    for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = ranks_.extract(process);
      if (!ended || status == 0 || knows_cause_) continue;
      if (!failure_) since_failure_ = {};
      knows_cause_ = WIFSIGNALED(status);
      failure_ = {.message = describe_end(ended.mapped(), status)};
    }
  }

  std::string describe_end(int rank, int status) const {
    if (!WIFSIGNALED(status)) return fmt::format("rank {} exited with status {}", rank, WEXITSTATUS(status));
    const int signal = WTERMSIG(status);
    if (was_asked_to_stop_ && is_stop_signal(signal)) return "interrupted before training began";
    return fmt::format("rank {} was killed by SIG{}{}", rank, sigabbrev_np(signal),
                       signal == SIGKILL
                           ? ", which is also how Linux ends a process when the machine is out of memory"
                           : "");
  }

  std::map<pid_t, int> ranks_;
  sigset_t signals_;
  std::optional<ExitStatus> failure_;
  Stopwatch since_failure_;
  int interrupts_ = 0;
  bool was_asked_to_stop_ = false, knows_cause_ = false;
};

/// As the kernel got it. That differs from main's arguments when yoke was started through a dynamic loader,
/// as it is in the bundle, and the ranks need that loader too.
std::vector<std::string> own_command_line() {
  std::ifstream file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

/// The form that execve takes. The pointers are into `texts`.
std::vector<char*> null_terminated(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t start_rank(const LaunchedRank& rank, const std::vector<std::string>& other_program,
                 const sigset_t& signal_mask) {
  const bool is_own = other_program.empty();
  const std::string program =
      is_own ? std::filesystem::read_symlink("/proc/self/exe").string() : other_program[0];
  std::vector<std::string> words = is_own ? own_command_line() : other_program;
  std::vector<std::string> variables{rank.variable()};
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  const std::vector<char*> arguments = null_terminated(words);
  const std::vector<char*> environment = null_terminated(variables);

  // posix_spawn cannot tie a child's life to its parent's.
  const pid_t launcher = getpid();
  const pid_t process = fork();
  ensure(process >= 0, "cannot start rank {}: {}", rank.rank_info.rank, std::strerror(errno));
  if (process > 0) return process;
  // No rank outlives the launcher, however that ends.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launcher) {
    sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
    execve(program.c_str(), arguments.data(), environment.data());
  }
  constexpr int cannot_execute = 127;
  _exit(cannot_execute);
}

}  // namespace

void launch_ranks(const LocalRanks& ranks, const std::vector<std::string>& other_program) {
  std::array<int, 2> failure_pipe{};
  ensure(pipe2(failure_pipe.data(), O_NONBLOCK) == 0, "cannot start the ranks: {}", std::strerror(errno));
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&watched, signal);
  if (!ignores_hangups()) sigaddset(&watched, SIGHUP);
  // If SIGCHLD were ignored, the ranks' exit statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t original_mask;
  sigprocmask(SIG_BLOCK, &watched, &original_mask);

  std::map<pid_t, int> processes;
  for (int local_rank = 0; local_rank < ranks.count; ++local_rank) {
    LaunchedRank rank{ranks.first, failure_pipe[1]};
    rank.rank_info.rank += local_rank;
    rank.rank_info.local_rank = local_rank;
    processes[start_rank(rank, other_program, original_mask)] = rank.rank_info.rank;
  }

  Supervisor supervisor(std::move(processes), watched);
  supervisor.watch();
  const std::optional<ExitStatus>& failure = supervisor.failure();
  if (!failure) return;
  if (supervisor.knows_cause()) failure->raise();
  LaunchedRank::read_report(failure_pipe[0]).value_or(*failure).raise();
}

}  // namespace yoke
