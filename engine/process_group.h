// The ranks of a data-parallel job, as one of them sees them.
//
//   ProcessGroup& group = session.group();
//   const std::string folder = group.broadcast(group.rank() == 0 ? make_folder() : "");
//   const double images = group.all_reduce_sum({own_images})[0];
//
// These calls exchange small values between the hosts. Tensors go through Collectives.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace yoke {

/// Work has ended early because the session's stop token asked it to.
class Stopped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Why a job ended early.
struct ExitStatus {
  static constexpr int failure = 1, bad_input = 2;

  /// What the command exits with.
  int status = failure;
  std::string message;
  /// A rank that died or stopped answering, and so cannot report anything itself; otherwise -1.
  int lost_rank = -1;
  /// Whether the job ended because a session's stop token asked it to.
  bool was_stopped = false;

  static ExitStatus of(const std::exception& error);
  /// Throws InputError, Stopped or std::runtime_error, which `of` turns back into this status.
  [[noreturn]] void raise() const;
};

/// This class is the group of a single rank, and train/distributed/ derives the one for several. All ranks
/// must make the same collective calls in the same order.
class ProcessGroup {
 public:
  ProcessGroup() = default;
  virtual ~ProcessGroup() = default;
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  /// Among the ranks that the same launcher started on this machine.
  virtual int local_rank() const { return 0; }
  /// The ranks on this machine, this one included.
  virtual std::vector<int> machine_ranks() const { return {0}; }
  /// How many ranks run on the same cores as this one, itself included.
  virtual int core_sharers() const { return 1; }

  /// Returns every rank's text on rank 0, and nothing on the others.
  virtual std::vector<std::string> gather(const std::string& text) { return {text}; }
  /// Returns rank 0's text.
  virtual std::string broadcast(const std::string& text) { return text; }
  virtual std::vector<std::string> all_gather(const std::string& text) { return {text}; }
  /// Adds element by element, in the order of the ranks.
  virtual std::vector<double> all_reduce_sum(std::vector<double> values) { return values; }
  int all_reduce_max(int value);
  void barrier() { all_gather(""); }
  /// Ends the job if the ranks differ in any of these settings, naming the first that differs.
  virtual void require_same(const std::map<std::string, std::string>& /*settings*/) {}

  /// Marks a point that all ranks pass. When the job hangs, the rank that has passed the fewest is blamed.
  virtual void pass_milestone() {}
  /// Ends the job on every rank with this message.
  [[noreturn]] void end(const ExitStatus& status);

 private:
  /// Returns the status that the job ends with, which is an earlier one if it has already failed.
  virtual ExitStatus end_all_ranks(const ExitStatus& status) { return status; }
};

}  // namespace yoke
