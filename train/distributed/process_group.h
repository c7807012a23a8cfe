#pragma once

#include <functional>
#include <map>
#include <vector>

#include "engine/collectives.h"
#include "train/distributed/rank_info.h"

namespace yoke {

class Hub;

/// The ranks of a job, as one of them sees them: meetings of the hosts, and a common end. All ranks must
/// come to the same meetings in the same order. A rank that dies, fails or hangs ends every process.
class ProcessGroup final : public Rendezvous {
 public:
  /// The only rank.
  ProcessGroup();
  /// Waits for the others.
  ProcessGroup(const RankInfo& rank_info, double hang_timeout);
  ~ProcessGroup() override;

  int rank() const override { return rank_info_.rank; }
  int size() const override { return rank_info_.size; }
  int local_rank() const { return rank_info_.local_rank; }
  /// The ranks that share this machine, this one included.
  const std::vector<int>& machine_ranks() const { return machine_ranks_; }
  /// How many ranks may run on the same cores as this one.
  int core_sharers() const { return core_sharers_; }

  /// Every rank's text, on rank 0; nothing on the others.
  std::vector<std::string> gather(const std::string& text);
  /// Rank 0's text.
  std::string broadcast(const std::string& text);
  std::vector<std::string> all_gather(const std::string& text);
  void barrier() { all_gather(""); }
  /// Element by element, in the order of the ranks.
  std::vector<double> all_reduce_sum(std::vector<double> values);
  int all_reduce_max(int value);
  /// Ends the job if the ranks differ in any of these, naming the first.
  void require_same(const std::map<std::string, std::string>& settings);
  /// Marks a point that all ranks pass, so that a hang can be laid to the one that has not.
  void pass_milestone();

  /// Has the watchdog ask `collectives` for faults.
  void watch(std::shared_ptr<Collectives> collectives);
  /// Runs this rank's part of the job. With other ranks, an exception ends all of them.
  void run(const std::function<void()>& work);
  /// For a reason that all ranks find together.
  [[noreturn]] void end(const ExitStatus& verdict);

  std::string address() const override;
  void publish(const std::string& key, const std::string& value) override;
  std::string await(const std::string& key) override;

 private:
  RankInfo rank_info_;
  std::unique_ptr<Hub> hub_;
  std::vector<int> machine_ranks_{0};
  int core_sharers_ = 1;
  int64_t meetings_ = 0;
};

}  // namespace yoke
