#include "train/distributed/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstring>
#include <map>

#include "engine/error.h"
#include "train/interruption.h"

namespace yoke {
namespace {

using Clock = std::chrono::steady_clock;

bool asks_to_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

class Supervisor {
 public:
  Supervisor(std::map<pid_t, int> ranks, const sigset_t& signals)
      : ranks_(std::move(ranks)), signals_(signals) {}

  /// Returns when no rank is left.
  void watch() {
    while (!ranks_.empty()) {
      const timespec tick{0, 100'000'000};
      const int signal = sigtimedwait(&signals_, nullptr, &tick);
      if (signal == SIGINT && interrupts_++ > 0) end({1, "interrupted again, so nothing more was saved"});
      if (asks_to_stop(signal)) {
        was_asked_to_stop_ = true;
        signal_all(SIGTERM);
      }
      reap();
      // The others get a moment to end by themselves, which tells a cause from its echoes.
      if (failure_ && Clock::now() - failed_at_ > std::chrono::seconds(1)) end(*failure_);
    }
  }
  const std::optional<ExitStatus>& failure() const { return failure_; }
  /// Whether the failure is a signal, of which only this process knows.
  bool knows_cause() const { return knows_cause_; }

 private:
  void signal_all(int signal) const {
    for (const auto& [process, rank] : ranks_) kill(process, signal);
  }
  void end(ExitStatus verdict) {
    knows_cause_ |= !failure_;
    failure_ = std::move(verdict);
    signal_all(SIGKILL);
    for (const auto& [process, rank] : ranks_) waitpid(process, nullptr, 0);
    ranks_.clear();
  }
  void reap() {
    int status = 0;
    for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = ranks_.extract(process);
      if (!ended || status == 0 || knows_cause_) continue;
      if (!failure_) failed_at_ = Clock::now();
      knows_cause_ = WIFSIGNALED(status);
      if (!knows_cause_) {
        failure_ = {1, fmt::format("rank {} exited with status {}", ended.mapped(), WEXITSTATUS(status))};
      } else if (was_asked_to_stop_ && asks_to_stop(WTERMSIG(status))) {
        failure_ = {1, "interrupted before training began"};
      } else {
        failure_ = {
            1, fmt::format("rank {} was killed by SIG{}{}", ended.mapped(), sigabbrev_np(WTERMSIG(status)),
                           WTERMSIG(status) == SIGKILL ? ", which is also how Linux ends a process when "
                                                         "the machine is out of memory"
                                                       : "")};
      }
    }
  }

  std::map<pid_t, int> ranks_;
  sigset_t signals_;
  std::optional<ExitStatus> failure_;
  Clock::time_point failed_at_;
  int interrupts_ = 0;
  bool was_asked_to_stop_ = false, knows_cause_ = false;
};

}  // namespace

void throw_exit_status(const ExitStatus& verdict) {
  if (verdict.status == 2) throw InputError(verdict.message);
  throw std::runtime_error(verdict.message);
}

std::optional<RankInfo> launch_ranks(const RankInfo& first, int count) {
  std::array<int, 2> verdicts{};
  ensure(pipe2(verdicts.data(), O_NONBLOCK) == 0, "cannot start the ranks: {}", std::strerror(errno));
  sigset_t watched;
  sigset_t before;
  sigemptyset(&watched);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&watched, signal);
  if (!ignores_hangups()) sigaddset(&watched, SIGHUP);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &watched, &before);

  const pid_t launcher = getpid();
  std::map<pid_t, int> ranks;
  for (int local = 0; local < count; ++local) {
    const pid_t process = fork();
    ensure(process >= 0, "cannot start rank {}: {}", first.rank + local, std::strerror(errno));
    if (process == 0) {
      // No rank outlives the launcher, however that ends.
      if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != launcher) _exit(1);
      sigprocmask(SIG_SETMASK, &before, nullptr);
      return RankInfo{first.rank + local, first.size, local, first.host, first.port, first.job, verdicts[1]};
    }
    ranks[process] = first.rank + local;
  }

  Supervisor supervisor(std::move(ranks), watched);
  supervisor.watch();
  if (!supervisor.failure()) return std::nullopt;
  // Each verdict is one write: a status byte, and a message that ends with a zero.
  std::array<char, PIPE_BUF + 1> written{};
  if (!supervisor.knows_cause() && read(verdicts[0], written.data(), PIPE_BUF) > 1) {
    throw_exit_status({written[0], &written[1]});
  }
  throw_exit_status(*supervisor.failure());
}

}  // namespace yoke
