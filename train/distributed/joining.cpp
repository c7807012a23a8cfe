#include "train/distributed/joining.h"

#include <fmt/ranges.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <sstream>

#include "engine/error.h"
#include "engine/io/console.h"
#include "train/distributed/job_key.h"

namespace yoke {
namespace {

constexpr size_t max_hello_bytes = 4096;
constexpr size_t max_applicants = 256;
constexpr auto loopback = "127.0.0.1";
constexpr std::string_view wrong_key = "it has another key";

bool is_loopback(const std::string& address) {
  return address.empty() || address.starts_with("127.") || address == "::1" || address == "localhost";
}

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof(sockaddr_un);
  std::string name;

  explicit Endpoint(const RankInfo& rank_info) : name(fmt::format("{}:{}", rank_info.host, rank_info.port)) {
    if (rank_info.host.empty()) {
      // A name that starts with a zero is no file, so nothing is left behind.
      name = fmt::format("yoke-{}-{}-{}", getuid(), rank_info.port, rank_info.job);
      auto& local = reinterpret_cast<sockaddr_un&>(storage);
      local.sun_family = AF_UNIX;
      name.copy(local.sun_path + 1, sizeof(local.sun_path) - 1);
      return;
    }
    addrinfo* found = nullptr;
    const int status =
        getaddrinfo(rank_info.host.c_str(), std::to_string(rank_info.port).c_str(), nullptr, &found);
    require(status == 0, "--master-addr {}: {}", rank_info.host, gai_strerror(status));
    // All ranks must pick the same family from a name that has both.
    const addrinfo* chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
    size = chosen->ai_addrlen;
    std::memcpy(&storage, chosen->ai_addr, size);
    freeaddrinfo(found);
  }
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&storage); }
  Socket open() const {
    return Socket(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  }

  /// A link, or a closed one if a local peer is another user's.
  Link adopt(Socket connected) const {
    const int on = 1;
    ucred peer{};
    socklen_t peer_size = sizeof(peer);
    if (storage.ss_family != AF_UNIX) {
      setsockopt(connected.descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    } else if (getsockopt(connected.descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0 ||
               peer.uid != geteuid()) {
      return {};
    }
    return Link(std::move(connected));
  }
};

Socket listen_at(Endpoint endpoint, const RankInfo& rank_info) {
  // Many machines resolve their own name to a loopback address. Such a name does not tell which interface the
  // other machines will come to.
  if (!is_loopback(rank_info.host) && endpoint.storage.ss_family == AF_INET) {
    in_addr_t& address = reinterpret_cast<sockaddr_in&>(endpoint.storage).sin_addr.s_addr;
    if (ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) address = INADDR_ANY;
  }
  Socket listener = endpoint.open();
  const int on = 1;
  setsockopt(listener.descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(listener.descriptor, endpoint.address(), endpoint.size) != 0 ||
      listen(listener.descriptor, SOMAXCONN) != 0) {
    const int error = errno;
    refuse("cannot listen at {}: {}; {}", endpoint.name, std::strerror(error),
           error == EADDRNOTAVAIL
               ? "on machine 0, --master-addr must be one of its own addresses, or 0.0.0.0 for all"
               : "choose another --master-port");
  }
  return listener;
}

// Rank 0 sends a random challenge to whatever connects. A rank answers with a hello that holds its rank, its
// job's size and a challenge of its own, and rank 0 with a welcome. Each signs the other's challenge.
std::string sign_hello(const std::string& key, const std::string& challenge, const std::string& hello) {
  return signature(key, fmt::format("hello {} {}", challenge, hello));
}

std::string sign_welcome(const std::string& key, const std::string& challenge, const std::string& address) {
  return signature(key, fmt::format("welcome {} {}", challenge, address));
}

struct Applicant {
  Link link;
  std::string challenge = random_token();
};

/// Moves the link into `links`, and its challenge into `challenges`, if it says a right hello. Returns
/// whether that is settled, either way.
bool admit(Applicant& applicant, const RankInfo& rank_info, const std::string& key, std::vector<Link>& links,
           std::vector<std::string>& challenges) {
  Link& link = applicant.link;
  link.pump(max_hello_bytes);
  const std::optional<Message> hello = link.take();
  if (!hello) return !link.is_open() || link.held_bytes() >= max_hello_bytes;
  int rank = 0;
  int size = 0;
  std::string challenge;
  if (hello->kind != Message::Kind::hello || !(std::istringstream(hello->value) >> rank >> size >> challenge))
    return true;
  std::string refusal;
  if (hello->key != sign_hello(key, applicant.challenge, hello->value)) {
    refusal = wrong_key;
  } else if (size != rank_info.size) {
    refusal = fmt::format("its job has {} ranks, not {}; check --nnodes and --nproc-per-node", rank_info.size,
                          size);
  } else if (rank < 1 || rank >= size || links[rank].is_open()) {
    refusal = fmt::format("it already has a rank {}; check --node-rank", rank);
  }
  if (refusal.empty()) {
    links[rank] = std::move(link);
    challenges[rank] = challenge;
  } else {
    link.send({Message::Kind::failure, "", refusal});
  }
  return true;
}

Joined welcome_all(const RankInfo& rank_info, const std::string& key, double seconds) {
  const Endpoint endpoint(rank_info);
  const Socket listener = listen_at(endpoint, rank_info);
  Joined joined{std::vector<Link>(rank_info.size), loopback};
  std::vector<std::string> challenges(rank_info.size);
  std::deque<Applicant> applicants;
  bool has_said = false;
  for (const Stopwatch clock;;) {
    std::vector<int> missing;
    for (int rank = 1; rank < rank_info.size; ++rank) {
      joined.links[rank].pump(max_hello_bytes);
      if (!joined.links[rank].is_open()) missing.push_back(rank);
    }
    if (missing.empty()) break;
    ensure(clock.seconds() < seconds, "rank {} did not join within {} s", fmt::join(missing, ", "), seconds);
    if (clock.seconds() > 5 && !std::exchange(has_said, true))
      say("Waiting for rank {}.", fmt::join(missing, ", "));

    std::vector<pollfd> requests{{listener.descriptor, POLLIN, 0}};
    for (const Applicant& applicant : applicants) requests.push_back(applicant.link.poll_request());
    poll(requests.data(), requests.size(), 100);
    Socket accepted(accept4(listener.descriptor, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted.descriptor >= 0) {
      applicants.push_back({endpoint.adopt(std::move(accepted))});
      applicants.back().link.send({Message::Kind::challenge, "", applicants.back().challenge});
    }
    if (applicants.size() > max_applicants) applicants.pop_front();
    std::erase_if(applicants, [&](Applicant& applicant) {
      return admit(applicant, rank_info, key, joined.links, challenges);
    });
  }
  for (int rank = 1; rank < rank_info.size; ++rank) {
    if (const std::string address = joined.links[rank].own_address(); !is_loopback(address))
      joined.address = address;
  }
  for (int rank = 1; rank < rank_info.size; ++rank) {
    joined.links[rank].send(
        {Message::Kind::welcome, sign_welcome(key, challenges[rank], joined.address), joined.address});
  }
  return joined;
}

Link try_to_connect(const Endpoint& endpoint) {
  Socket socket = endpoint.open();
  if (connect(socket.descriptor, endpoint.address(), endpoint.size) != 0 && errno != EINPROGRESS) return {};
  pollfd connected{socket.descriptor, POLLOUT, 0};
  if (poll(&connected, 1, 3000) != 1 || connected.revents != POLLOUT) return {};
  return endpoint.adopt(std::move(socket));
}

Joined ask_to_join(const RankInfo& rank_info, const std::string& key, double seconds) {
  const Endpoint endpoint(rank_info);
  Joined joined{std::vector<Link>(1), {}};
  Link& link = joined.links[0];
  const std::string challenge = random_token();
  const std::string hello = fmt::format("{} {} {}", rank_info.rank, rank_info.size, challenge);
  bool has_said = false;
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    if (!link.is_open()) link = try_to_connect(endpoint);
    if (clock.seconds() > 5 && rank_info.local_rank == 0 && !std::exchange(has_said, true)) {
      say("Waiting for the other ranks at {}.", endpoint.name);
    }
    pollfd request = link.poll_request();
    poll(&request, 1, 20);
    link.pump(max_hello_bytes);
    const std::optional<Message> answer = link.take();
    if (answer && answer->kind == Message::Kind::challenge) {
      link.send({Message::Kind::hello, sign_hello(key, answer->value, hello), hello});
      continue;
    }
    if (answer && answer->kind == Message::Kind::welcome &&
        answer->key == sign_welcome(key, challenge, answer->value)) {
      joined.address = is_loopback(link.own_address()) ? answer->value : link.own_address();
      return joined;
    }
    if (answer && answer->kind == Message::Kind::failure) {
      refuse("rank 0 at {} turned rank {} away: {}{}", endpoint.name, rank_info.rank, answer->value,
             answer->value == wrong_key
                 ? ". If it belongs to another job, choose another --master-port; if not, " + job_key_advice()
                 : "");
    }
    // This is some other server, or the socket has connected to itself.
    if (answer || link.held_bytes() >= max_hello_bytes) link = {};
  }
  throw std::runtime_error(fmt::format("the ranks did not gather at {} within {} s", endpoint.name, seconds));
}

}  // namespace

Joined join_job(const RankInfo& rank_info, double seconds) {
  const std::string key = job_key(rank_info.job);
  return rank_info.rank == 0 ? welcome_all(rank_info, key, seconds) : ask_to_join(rank_info, key, seconds);
}

}  // namespace yoke
