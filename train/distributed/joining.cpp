#include "train/distributed/joining.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <sstream>

#include "engine/error.h"
#include "engine/io/log.h"
#include "train/distributed/endpoint.h"
#include "train/distributed/job_key.h"

namespace yoke {
namespace {

constexpr size_t max_hello_bytes = 4096;
constexpr size_t max_applicants = 256;
constexpr auto loopback = "127.0.0.1";
constexpr std::string_view wrong_key = "it has another key";

// Rank 0 sends a random challenge to whatever connects. A rank answers with a hello that holds its rank, its
// job's size and a challenge of its own, and rank 0 with a welcome. Each signs the other's challenge.
std::string sign_hello(const std::string& key, const std::string& challenge, const std::string& hello) {
  return signature(key, fmt::format("hello {} {}", challenge, hello));
}

std::string sign_welcome(const std::string& key, const std::string& challenge, const std::string& address) {
  return signature(key, fmt::format("welcome {} {}", challenge, address));
}

/// A connection to rank 0 that has not yet proved that it is a rank of this job.
struct Applicant {
  Link link;
  std::string challenge = random_token();
};

/// If the applicant has sent a correct hello, moves its link into `links` and its challenge into
/// `challenges`. Returns false while its hello has yet to arrive.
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
  const Socket listener = endpoint.listen();
  Joined joined{std::vector<Link>(rank_info.size), loopback};
  std::vector<std::string> challenges(rank_info.size);
  std::deque<Applicant> applicants;
  bool has_said_waiting = false;
  for (const Stopwatch clock;;) {
    std::vector<int> missing;
    for (int rank = 1; rank < rank_info.size; ++rank) {
      joined.links[rank].pump(max_hello_bytes);
      if (!joined.links[rank].is_open()) missing.push_back(rank);
    }
    if (missing.empty()) break;
    ensure(clock.seconds() < seconds, "rank {} did not join within {} s", fmt::join(missing, ", "), seconds);
    if (clock.seconds() > 5 && !std::exchange(has_said_waiting, true))
      say("Waiting for rank {}.", fmt::join(missing, ", "));

    std::vector<pollfd> requests{{listener.descriptor, POLLIN, 0}};
    for (const Applicant& applicant : applicants) requests.push_back(applicant.link.poll_request());
    poll(requests.data(), requests.size(), 100);
    if (Link accepted = endpoint.accept(listener); accepted.is_open()) {
      applicants.push_back({std::move(accepted)});
      applicants.back().link.send({Message::Kind::challenge, "", applicants.back().challenge});
    }
    if (applicants.size() > max_applicants) applicants.pop_front();
    std::erase_if(applicants, [&](Applicant& applicant) {
      return admit(applicant, rank_info, key, joined.links, challenges);
    });
  }
  // If any rank came over the network, the ranks on this machine must also be reached at that address.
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

Joined ask_to_join(const RankInfo& rank_info, const std::string& key, double seconds) {
  const Endpoint endpoint(rank_info);
  Joined joined{std::vector<Link>(1), {}};
  Link& link = joined.links[0];
  const std::string challenge = random_token();
  const std::string hello = fmt::format("{} {} {}", rank_info.rank, rank_info.size, challenge);
  bool has_said_waiting = false;
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    if (!link.is_open()) link = endpoint.connect();
    if (clock.seconds() > 5 && rank_info.local_rank == 0 && !std::exchange(has_said_waiting, true)) {
      say("Waiting for the other ranks at {}.", endpoint.name());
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
      refuse("rank 0 at {} turned rank {} away: {}{}", endpoint.name(), rank_info.rank, answer->value,
             answer->value == wrong_key
                 ? ". If it belongs to another job, choose another --master-port; if not, " + job_key_advice()
                 : "");
    }
    // This is some other server, or the socket has connected to itself.
    if (answer || link.held_bytes() >= max_hello_bytes) link = {};
  }
  throw std::runtime_error(
      fmt::format("the ranks did not gather at {} within {} s", endpoint.name(), seconds));
}

}  // namespace

Joined join_job(const RankInfo& rank_info, double seconds) {
  const std::string key = job_key(rank_info.job);
  return rank_info.rank == 0 ? welcome_all(rank_info, key, seconds) : ask_to_join(rank_info, key, seconds);
}

}  // namespace yoke
