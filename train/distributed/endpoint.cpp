#include "train/distributed/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "engine/error.h"

namespace yoke {
namespace {

constexpr int connect_milliseconds = 3000;

bool is_in_loopback_network(const in_addr& address) {
  return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace

bool is_loopback(const std::string& host) {
  if (in_addr numeric{}; inet_aton(host.c_str(), &numeric) != 0) return is_in_loopback_network(numeric);
  std::string name = host;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name.empty() || name == "::1" || name == "localhost" || name.starts_with("localhost.");
}

Endpoint::Endpoint(const RankInfo& rank_info) : host_(rank_info.host) {
  if (host_.empty()) {
    name_ = fmt::format("yoke-{}-{}-{}", getuid(), rank_info.port, rank_info.job);
    // A path that starts with a zero is an abstract name, which leaves no file behind.
    auto& local = reinterpret_cast<sockaddr_un&>(address_);
    local.sun_family = AF_UNIX;
    name_.copy(local.sun_path + 1, sizeof(local.sun_path) - 1);
    address_size_ = sizeof(local);
    return;
  }
  name_ = fmt::format("{}:{}", host_, rank_info.port);
  addrinfo* found = nullptr;
  const int status = getaddrinfo(host_.c_str(), std::to_string(rank_info.port).c_str(), nullptr, &found);
  require(status == 0, "--master-addr {}: {}", host_, gai_strerror(status));
  // All ranks must pick the same family from a name that has both, so they prefer IPv4.
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
  address_size_ = chosen->ai_addrlen;
  std::memcpy(&address_, chosen->ai_addr, address_size_);
  freeaddrinfo(found);
}

Socket Endpoint::open() const {
  return Socket(socket(address_.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Socket Endpoint::listen() const {
  sockaddr_storage address = address_;
  // Many machines resolve their own name to a loopback address. Such a name does not tell which interface the
  // other machines will come to, so rank 0 listens on all.
  if (address.ss_family == AF_INET && !is_loopback(host_)) {
    in_addr& resolved = reinterpret_cast<sockaddr_in&>(address).sin_addr;
    if (is_in_loopback_network(resolved)) resolved.s_addr = INADDR_ANY;
  }
  Socket listener = open();
  const int on = 1;
  setsockopt(listener.descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(listener.descriptor, reinterpret_cast<const sockaddr*>(&address), address_size_) != 0 ||
      ::listen(listener.descriptor, SOMAXCONN) != 0) {
    const int error = errno;
    refuse("cannot listen at {}: {}; {}", name_, std::strerror(error),
           error == EADDRNOTAVAIL
               ? "on machine 0, --master-addr must be one of its own addresses, or 0.0.0.0 for all"
               : "choose another --master-port");
  }
  return listener;
}

Link Endpoint::accept(const Socket& listener) const {
  Socket accepted(accept4(listener.descriptor, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  return accepted.descriptor < 0 ? Link() : link_over(std::move(accepted));
}

Link Endpoint::connect() const {
  Socket socket = open();
  const int status =
      ::connect(socket.descriptor, reinterpret_cast<const sockaddr*>(&address_), address_size_);
  if (status != 0 && errno != EINPROGRESS) return {};
  pollfd connected{socket.descriptor, POLLOUT, 0};
  if (poll(&connected, 1, connect_milliseconds) != 1 || connected.revents != POLLOUT) return {};
  return link_over(std::move(socket));
}

Link Endpoint::link_over(Socket connected) const {
  if (address_.ss_family == AF_UNIX) {
    // An abstract name has no permissions, so another user's process is dropped here.
    ucred peer{};
    socklen_t size = sizeof(peer);
    if (getsockopt(connected.descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
      return {};
  } else {
    const int on = 1;
    setsockopt(connected.descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  }
  return Link(std::move(connected));
}

}  // namespace yoke
