#include "train/distributed/star.h"

#include <algorithm>

#include "engine/io/log.h"

namespace yoke {

void Star::send(const Message& message) {
  const std::lock_guard lock(mutex_);
  for (Link& link : links_) link.send(message);
}

void Star::wait(int milliseconds) {
  std::vector<pollfd> requests;
  {
    const std::lock_guard lock(mutex_);
    requests.reserve(links_.size());
    for (const Link& link : links_) requests.push_back(link.poll_request());
  }
  poll(requests.data(), requests.size(), milliseconds);
}

std::vector<Star::Arrivals> Star::receive() {
  const std::lock_guard lock(mutex_);
  std::vector<Arrivals> all;
  for (int rank = 0; rank < std::ssize(links_); ++rank) {
    if (rank == own_rank_) continue;
    Link& link = links_[rank];
    link.pump();
    Arrivals& arrivals = all.emplace_back(Arrivals{rank, {}, !link.is_open()});
    while (std::optional<Message> message = link.take()) arrivals.messages.push_back(std::move(*message));
  }
  return all;
}

void Star::flush() {
  const std::lock_guard lock(mutex_);
  for (const Stopwatch clock; clock.seconds() < 1 && std::ranges::any_of(links_, &Link::is_sending);) {
    for (Link& link : links_) link.pump();
    poll(nullptr, 0, 1);
  }
}

}  // namespace yoke
