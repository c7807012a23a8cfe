#include "train/distributed/hub.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <sstream>

#include "engine/activity.h"
#include "engine/error.h"
#include "engine/io/console.h"

namespace yoke {
namespace {

using enum Message::Kind;

constexpr double beat_seconds = 0.25;
constexpr int poll_milliseconds = 50;
/// Machines are often started one by one.
constexpr double joining_timeouts = 5;

}  // namespace

Hub::Hub(const RankInfo& rank_info, double hang_timeout)
    : rank_info_(rank_info), hang_timeout_(hang_timeout) {
  try {
    joined_ = join_job(rank_info, joining_timeouts * hang_timeout);
  } catch (const InputError& error) {
    conclude({2, error.what()});
  } catch (const std::exception& error) {
    conclude({1, error.what()});
  }
  peers_.resize(joined_.links.size());
  thread_ = std::thread(&Hub::serve, this);
}

Hub::~Hub() {
  if (thread_.joinable()) leave();
}

void Hub::post(const Message& message) {
  const std::lock_guard lock(mutex_);
  if (rank_info_.rank == 0) return deliver(message);
  joined_.links[0].send(message);
}

void Hub::deliver(const Message& message) {
  values_[message.key] = message.value;
  arrived_.notify_all();
  if (rank_info_.rank > 0 || message.kind != for_all) return;
  for (Link& link : joined_.links) link.send(message);
}

std::string Hub::await(const std::string& key, bool forgets) {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return values_.contains(key); });
  note_activity();
  return forgets ? std::move(values_.extract(key).mapped()) : values_.at(key);
}

void Hub::watch(std::shared_ptr<Collectives> collectives) {
  const std::lock_guard lock(mutex_);
  collectives_ = std::move(collectives);
}

void Hub::leave() {
  {
    const std::lock_guard lock(mutex_);
    is_leaving_ = true;
    for (Link& link : joined_.links) link.send({goodbye});
    drain();
  }
  thread_.join();
  collectives_.reset();
}

void Hub::end(const ExitStatus& verdict) {
  mutex_.lock();
  conclude(verdict);
}

void Hub::serve() {
  std::unique_lock lock(mutex_);
  for (Stopwatch clock; !is_leaving_;) {
    for (int rank = rank_info_.rank == 0 ? 1 : 0; rank < std::ssize(peers_); ++rank) {
      Link& link = joined_.links[rank];
      link.pump();
      while (const std::optional<Message> message = link.take()) receive(rank, *message);
      if (!link.is_open() && !peers_[rank].has_left) {
        conclude({1, fmt::format("rank {} died: its process was killed or crashed", rank)}, rank);
      }
    }
    check(std::min(std::exchange(clock, {}).seconds(), beat_seconds));

    std::vector<pollfd> interests;
    interests.reserve(joined_.links.size());
    for (const Link& link : joined_.links) interests.push_back(link.interest());
    lock.unlock();
    poll(interests.data(), interests.size(), poll_milliseconds);
    lock.lock();
  }
}

void Hub::receive(int rank, const Message& message) {
  Peer& peer = peers_[rank];
  peer.silent = 0;
  if (message.kind == beat) {
    peer.milestone = std::stoll(message.key);
    if (!message.value.empty()) idle_ = 0;
  } else if (message.kind == verdict) {
    int status = 1;
    int lost = -1;
    std::istringstream(message.key) >> status >> lost;
    conclude({status, message.value}, lost);
  } else if (message.kind == goodbye) {
    peer.has_left = true;
  } else {
    deliver(message);
  }
}

void Hub::check(double elapsed) {
  idle_ += elapsed;
  for (int rank = rank_info_.rank == 0 ? 1 : 0; rank < std::ssize(peers_); ++rank) {
    if (peers_[rank].has_left || (peers_[rank].silent += elapsed) < hang_timeout_) continue;
    conclude(
        {1, fmt::format("rank {} has not answered for {} s (--hang-timeout): its process is stopped, or its "
                        "machine or the network is down",
                        rank, hang_timeout_)},
        rank);
  }
  if ((since_beat_ += elapsed) < beat_seconds) return;
  since_beat_ = 0;
  const bool is_active = take_activity();
  if (is_active) idle_ = 0;
  for (Link& link : joined_.links) link.send({beat, std::to_string(milestone_), is_active ? "active" : ""});
  if (const std::string fault = collectives_ ? collectives_->fault() : ""; !fault.empty()) {
    conclude({1, fmt::format("rank {}: {}", rank_info_.rank, fault)});
  }

  // The others soon wait for a rank that is stuck, so a hang is the whole job standing still. A silent
  // rank explains that better, and gets a moment to show itself.
  if (rank_info_.rank > 0 || idle_ < hang_timeout_ + 4 * beat_seconds) return;
  peers_[0].milestone = milestone_;
  const int64_t least = std::ranges::min(peers_, {}, &Peer::milestone).milestone;
  std::vector<int> behind;
  for (int rank = 0; rank < rank_info_.size; ++rank) {
    if (peers_[rank].milestone == least) behind.push_back(rank);
  }
  conclude({1, fmt::format("rank {} hung: nothing has moved for {} s (--hang-timeout), and {}",
                           fmt::join(behind, " or "), hang_timeout_,
                           std::ssize(behind) < rank_info_.size ? "the others are waiting for it"
                                                                : "all are in the same step")});
}

void Hub::drain() {
  for (const Stopwatch clock; clock.seconds() < 1 && std::ranges::any_of(joined_.links, &Link::is_sending);) {
    for (Link& link : joined_.links) link.pump();
    poll(nullptr, 0, 1);
  }
}

void Hub::conclude(const ExitStatus& reached, int lost) {
  // Even if standard error is blocked.
  alarm(5);
  // One process on each machine says why.
  if (rank_info_.status_pipe >= 0) {
    const std::string text = static_cast<char>(reached.status) + reached.message.substr(0, PIPE_BUF - 2);
    [[maybe_unused]] const ssize_t written = write(rank_info_.status_pipe, text.c_str(), text.size() + 1);
  } else if (rank_info_.local_rank == (lost == rank_info_.rank - rank_info_.local_rank ? 1 : 0)) {
    say_failure(reached.message);
  }
  for (Link& link : joined_.links)
    link.send({verdict, fmt::format("{} {}", reached.status, lost), reached.message});
  drain();
  // Closing a socket with unread data resets it, which could cost a peer the verdict. And a launcher kills
  // the rest when one rank ends, perhaps before they have spoken.
  poll(nullptr, 0, 4 * poll_milliseconds);
  _exit(reached.status);
}

}  // namespace yoke
