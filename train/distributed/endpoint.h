#pragma once

#include <sys/socket.h>

#include <string>

#include "train/distributed/link.h"
#include "train/distributed/rank_info.h"

namespace yoke {

/// Whether a name or numeric address can only mean this machine. An empty one stands for a local socket.
bool is_loopback(const std::string& host);

/// The place where rank 0 listens and the others connect: a TCP address, or a local socket of this user's.
class Endpoint {
 public:
  /// Refuses a host that cannot be resolved.
  explicit Endpoint(const RankInfo& rank_info);

  /// For messages.
  const std::string& name() const { return name_; }

  /// Listens on the one interface that the host names, if it names one.
  Socket listen() const;
  /// Returns a closed link if no connection is waiting.
  Link accept(const Socket& listener) const;
  /// Returns a closed link if nothing answers within a few seconds.
  Link connect() const;

 private:
  Socket open() const;
  Link link_over(Socket connected) const;

  std::string host_, name_;
  sockaddr_storage address_{};
  socklen_t address_size_ = 0;
};

}  // namespace yoke
