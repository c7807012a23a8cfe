#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <thread>

#include "engine/collectives.h"
#include "train/distributed/joining.h"

namespace yoke {

/// A thread that carries the ranks' messages, all through rank 0, and watches over them. When a rank dies,
/// fails or hangs, it ends this process wherever its other threads are, with the same verdict everywhere.
class Hub {
 public:
  Hub(const RankInfo& rank_info, double hang_timeout);
  ~Hub();

  const std::string& address() const { return joined_.address; }
  void post(const Message& message);
  std::string await(const std::string& key, bool forgets);
  void pass_milestone() { ++milestone_; }
  void watch(std::shared_ptr<Collectives> collectives);
  /// From now on, a link that closes is no death.
  void leave();
  [[noreturn]] void end(const ExitStatus& verdict);

 private:
  struct Peer {
    /// Seconds that this process was running, so that a job that is suspended as a whole has not hung.
    double silent = 0;
    int64_t milestone = 0;
    bool has_left = false;
  };

  void serve();
  void receive(int rank, const Message& message);
  void deliver(const Message& message);
  void check(double elapsed);
  /// `lost` is a rank that cannot speak for its machine.
  [[noreturn]] void conclude(const ExitStatus& verdict, int lost = -1);
  void drain();

  RankInfo rank_info_;
  double hang_timeout_;
  Joined joined_;
  std::vector<Peer> peers_;
  std::shared_ptr<Collectives> collectives_;
  std::map<std::string, std::string> values_;
  double idle_ = 0, since_beat_ = 0;
  std::atomic<int64_t> milestone_ = 0;
  bool is_leaving_ = false;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::thread thread_;
};

}  // namespace yoke
