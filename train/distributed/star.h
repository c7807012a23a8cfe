#pragma once

#include <mutex>
#include <vector>

#include "train/distributed/link.h"

namespace yoke {

/// A rank's links to the rest of its job. They form a star: rank 0 has one to every other rank, and each of
/// those has only the one to rank 0. Any thread may send, and one thread receives.
class Star {
 public:
  /// What has come from one rank since the last call of `receive`.
  struct Arrivals {
    int rank = 0;
    std::vector<Message> messages;
    /// The link closed after those messages.
    bool is_closed = false;
  };

  /// `links` is indexed by the rank at the other end.
  Star(int own_rank, std::vector<Link> links) : own_rank_(own_rank), links_(std::move(links)) {}

  int own_rank() const { return own_rank_; }
  /// Sends over every link, without waiting.
  void send(const Message& message);
  /// Waits until a link has something to read or room to write, or the time is up.
  void wait(int milliseconds);
  /// One entry for each link. It also goes on with sending, and does not wait.
  std::vector<Arrivals> receive();
  /// Waits up to a second for everything to be sent.
  void flush();

 private:
  int own_rank_;
  std::vector<Link> links_;
  std::mutex mutex_;
};

}  // namespace yoke
