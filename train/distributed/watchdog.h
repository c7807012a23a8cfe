#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "engine/collectives.h"
#include "engine/session.h"
#include "train/distributed/store.h"

namespace yoke {

/// A thread that reads a rank's links. It hands values to the store, exchanges heartbeats, and fails the job
/// when a rank dies, stops answering or hangs. Every rank then learns the same cause, and calls its session's
/// `on_fatal` hook.
class Watchdog {
 public:
  /// `hang_timeout` is in seconds.
  Watchdog(Star& star, Store& store, Session& session, double hang_timeout);
  ~Watchdog();

  void pass_milestone() { ++milestone_; }
  /// Also asks `collectives` for faults from now on.
  void watch(std::shared_ptr<Collectives> collectives);
  /// Tells the other ranks and the session's hook. Only a job's first failure counts, and it is returned.
  ExitStatus fail(const ExitStatus& failure);
  /// Stops watching, and tells the others that this rank's link will close without a fault.
  void leave();

 private:
  struct Peer {
    double silent_seconds = 0;
    int64_t milestone = 0;
    bool has_left = false;
  };

  void run();
  // Each of these returns the failure that it finds.
  std::optional<ExitStatus> read_links();
  std::optional<ExitStatus> handle(int rank, const Message& message);
  std::optional<ExitStatus> check_health(double elapsed_seconds);
  std::optional<ExitStatus> find_silent_rank(double elapsed_seconds);
  std::optional<ExitStatus> find_collective_fault();
  std::optional<ExitStatus> find_hang() const;
  void send_heartbeat();

  Star& star_;
  Store& store_;
  Session& session_;
  double hang_timeout_;
  std::atomic<int64_t> milestone_ = 0;
  std::atomic<bool> is_done_ = false;

  // Only the watchdog's thread uses these. The peers are those that this rank has a link to.
  std::map<int, Peer> peers_;
  double idle_seconds_ = 0, seconds_since_heartbeat_ = 0;

  /// Guards the next two.
  std::mutex mutex_;
  std::shared_ptr<Collectives> collectives_;
  std::optional<ExitStatus> failure_;

  std::thread thread_;
};

}  // namespace yoke
