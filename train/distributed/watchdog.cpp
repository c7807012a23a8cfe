#include "train/distributed/watchdog.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "engine/io/log.h"

namespace yoke {
namespace {

constexpr double heartbeat_seconds = 0.25;
constexpr int poll_milliseconds = 50;

Message failure_message(const ExitStatus& failure) {
  return {Message::Kind::failure, fmt::format("{} {}", failure.status, failure.lost_rank), failure.message};
}

ExitStatus read_failure(const Message& message) {
  ExitStatus failure{.message = message.value};
  std::istringstream(message.key) >> failure.status >> failure.lost_rank;
  return failure;
}

}  // namespace

Watchdog::Watchdog(Star& star, Store& store, Session& session, double hang_timeout)
    : star_(star), store_(store), session_(session), hang_timeout_(hang_timeout) {
  thread_ = std::thread(&Watchdog::run, this);
}

Watchdog::~Watchdog() {
  if (thread_.joinable()) leave();
}

void Watchdog::watch(std::shared_ptr<Collectives> collectives) {
  const std::lock_guard lock(mutex_);
  collectives_ = std::move(collectives);
}

ExitStatus Watchdog::fail(const ExitStatus& failure) {
  // The lock is held during the hook, so that a second failure waits while the command exits for the first.
  const std::lock_guard lock(mutex_);
  if (failure_) return *failure_;
  failure_ = failure;
  is_done_ = true;
  star_.send(failure_message(failure));
  star_.flush();
  if (session_.hooks().on_fatal) session_.hooks().on_fatal(failure);
  store_.abort(failure);
  return failure;
}

void Watchdog::leave() {
  is_done_ = true;
  star_.send({Message::Kind::goodbye});
  thread_.join();
  star_.flush();
  watch(nullptr);
}

void Watchdog::run() {
  Stopwatch clock;
  while (!is_done_) {
    // A round counts for at most one heartbeat, so a job that was suspended as a whole has not hung.
    const double elapsed_seconds = std::min(clock.seconds(), heartbeat_seconds);
    clock = {};
    std::optional<ExitStatus> failure = read_links();
    if (!failure) failure = check_health(elapsed_seconds);
    if (failure && !is_done_) fail(*failure);
    if (!is_done_) star_.wait(poll_milliseconds);
  }
}

std::optional<ExitStatus> Watchdog::read_links() {
  for (const auto& [rank, messages, is_closed] : star_.receive()) {
    for (const Message& message : messages) {
      if (std::optional<ExitStatus> failure = handle(rank, message)) return failure;
    }
    if (!peers_[rank].has_left && is_closed) {
      return ExitStatus{.message = fmt::format("rank {} died: its process was killed or crashed", rank),
                        .lost_rank = rank};
    }
  }
  return std::nullopt;
}

std::optional<ExitStatus> Watchdog::handle(int rank, const Message& message) {
  Peer& peer = peers_[rank];
  peer.silent_seconds = 0;
  if (message.kind == Message::Kind::failure) return read_failure(message);
  if (message.kind == Message::Kind::heartbeat) {
    peer.milestone = std::stoll(message.key);
    if (message.value == "active") idle_seconds_ = 0;
  } else if (message.kind == Message::Kind::goodbye) {
    peer.has_left = true;
  } else {
    store_.deliver(message);
  }
  return std::nullopt;
}

std::optional<ExitStatus> Watchdog::check_health(double elapsed_seconds) {
  idle_seconds_ += elapsed_seconds;
  seconds_since_heartbeat_ += elapsed_seconds;
  if (std::optional<ExitStatus> failure = find_silent_rank(elapsed_seconds)) return failure;
  if (seconds_since_heartbeat_ < heartbeat_seconds) return std::nullopt;
  send_heartbeat();
  if (std::optional<ExitStatus> failure = find_collective_fault()) return failure;
  return find_hang();
}

void Watchdog::send_heartbeat() {
  seconds_since_heartbeat_ = 0;
  const bool is_active = session_.context()->take_activity();
  if (is_active) idle_seconds_ = 0;
  star_.send({Message::Kind::heartbeat, std::to_string(milestone_), is_active ? "active" : ""});
}

std::optional<ExitStatus> Watchdog::find_silent_rank(double elapsed_seconds) {
  for (auto& [rank, peer] : peers_) {
    peer.silent_seconds += elapsed_seconds;
    if (peer.has_left || peer.silent_seconds < hang_timeout_) continue;
    return ExitStatus{
        .message = fmt::format("rank {} has not answered for {} s (--hang-timeout): its process "
                               "is stopped, or its machine or the network is down",
                               rank, hang_timeout_),
        .lost_rank = rank};
  }
  return std::nullopt;
}

std::optional<ExitStatus> Watchdog::find_collective_fault() {
  const std::lock_guard lock(mutex_);
  const std::string fault = collectives_ ? collectives_->fault() : "";
  if (fault.empty()) return std::nullopt;
  return ExitStatus{.message = fmt::format("rank {}: {}", star_.own_rank(), fault)};
}

// The other ranks soon wait for one that is stuck, so a hang shows as no rank being active. Only rank 0 hears
// them all. It allows four more heartbeats, since a silent rank would be the better explanation.
std::optional<ExitStatus> Watchdog::find_hang() const {
  if (star_.own_rank() > 0 || idle_seconds_ < hang_timeout_ + 4 * heartbeat_seconds) return std::nullopt;
  std::map<int64_t, std::vector<int>> ranks_by_milestone;
  ranks_by_milestone[milestone_].push_back(0);
  for (const auto& [rank, peer] : peers_) ranks_by_milestone[peer.milestone].push_back(rank);
  const std::vector<int>& furthest_behind = ranks_by_milestone.begin()->second;
  const char* others =
      ranks_by_milestone.size() > 1 ? "the others are waiting for it" : "all are in the same step";
  return ExitStatus{.message =
                        fmt::format("rank {} hung: nothing has moved for {} s (--hang-timeout), and {}",
                                    fmt::join(furthest_behind, " or "), hang_timeout_, others)};
}

}  // namespace yoke
