#include "train/distributed/distributed_group.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "engine/error.h"
#include "engine/io/packing.h"
#include "train/distributed/joining.h"
#include "train/distributed/watchdog.h"

namespace yoke {
namespace {

/// Joining may take this many hang timeouts, since machines are often started one by one.
constexpr double joining_timeouts = 5;

std::string join_texts(const std::vector<std::string>& texts) {
  Packer packer;
  for (const std::string& text : texts) packer.put(std::vector(text.begin(), text.end()));
  return packer.bytes;
}

std::vector<std::string> split_texts(const std::string& joined) {
  std::vector<std::string> texts;
  for (Unpacker unpacker{joined}; !unpacker.rest.empty();) {
    const std::vector<char> text = unpacker.take_list<char>();
    texts.emplace_back(text.begin(), text.end());
  }
  return texts;
}

/// Each collective call gets the next number, under which its values go through the store.
class DistributedGroup final : public ProcessGroup, public Rendezvous {
 public:
  DistributedGroup(Session& session, const RankInfo& rank_info, Joined joined, double hang_timeout)
      : rank_info_(rank_info),
        address_(std::move(joined.address)),
        star_(rank_info.rank, std::move(joined.links)),
        store_(star_),
        watchdog_(star_, store_, session, hang_timeout) {
    find_neighbours();
  }

  Watchdog& watchdog() { return watchdog_; }

  int rank() const override { return rank_info_.rank; }
  int size() const override { return rank_info_.size; }
  int local_rank() const override { return rank_info_.local_rank; }
  std::vector<int> machine_ranks() const override { return machine_ranks_; }
  int core_sharers() const override { return core_sharers_; }

  std::vector<std::string> gather(const std::string& text) override {
    const int64_t call = begin_call();
    store_.set_for_rank_0(fmt::format("{}/{}", call, rank()), text);
    if (rank() > 0) return {};
    std::vector<std::string> texts(size());
    for (int other = 0; other < size(); ++other)
      texts[other] = store_.take(fmt::format("{}/{}", call, other));
    return texts;
  }

  std::string broadcast(const std::string& text) override {
    const std::string key = std::to_string(begin_call());
    if (rank() == 0) store_.set_for_all(key, text);
    return store_.take(key);
  }

  std::vector<std::string> all_gather(const std::string& text) override {
    return split_texts(broadcast(join_texts(gather(text))));
  }

  std::vector<double> all_reduce_sum(std::vector<double> values) override {
    const std::vector<std::string> all = gather(Packer().put(values).bytes);
    for (size_t other = 1; other < all.size(); ++other) {
      std::ranges::transform(values, Unpacker{all[other]}.take_list<double>(), values.begin(), std::plus<>());
    }
    return Unpacker{broadcast(Packer().put(values).bytes)}.take_list<double>();
  }

  void require_same(const std::map<std::string, std::string>& settings) override {
    std::vector<std::string> own;
    for (const auto& [name, value] : settings) own.insert(own.end(), {name, value});
    const std::vector<std::string> all = gather(join_texts(own));
    for (size_t other = 1; other < all.size(); ++other) {
      const std::vector<std::string> theirs = split_texts(all[other]);
      std::map<std::string, std::pair<std::string, std::string>> both;
      for (size_t i = 0; i < own.size(); i += 2) both[own[i]].first = own[i + 1];
      for (size_t i = 0; i < theirs.size(); i += 2) both[theirs[i]].second = theirs[i + 1];
      for (const auto& [name, values] : both) {
        if (values.first == values.second) continue;
        end({ExitStatus::bad_input,
             fmt::format("the ranks differ in {}: rank 0 has '{}', but rank {} has '{}'", name, values.first,
                         other, values.second)});
      }
    }
    barrier();
  }

  void pass_milestone() override { watchdog_.pass_milestone(); }

  std::string address() const override { return address_; }
  void publish(const std::string& key, const std::string& value) override { store_.set_for_all(key, value); }
  std::string await(const std::string& key) override { return store_.get(key); }

 private:
  ExitStatus end_all_ranks(const ExitStatus& status) override { return watchdog_.fail(status); }

  int64_t begin_call() {
    pass_milestone();
    return calls_++;
  }

  /// Finds the ranks that are on this machine, and on these cores.
  void find_neighbours() {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const std::vector<std::string> hosts = all_gather(host.data());
    for (int other = 0; other < size(); ++other) {
      if (hosts[other] == hosts[rank()]) machine_ranks_.push_back(other);
    }
    // mpirun and srun may have bound each rank to cores of its own.
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof(cores), &cores);
    const std::string core_mask(reinterpret_cast<const char*>(&cores), sizeof(cores));
    const std::vector<std::string> places = all_gather(hosts[rank()] + core_mask);
    core_sharers_ = static_cast<int>(std::ranges::count(places, places[rank()]));
  }

  RankInfo rank_info_;
  std::string address_;
  Star star_;
  Store store_;
  Watchdog watchdog_;
  std::vector<int> machine_ranks_;
  int core_sharers_ = 1;
  int64_t calls_ = 0;
};

Joined join_or_fail(const Session& session, const RankInfo& rank_info, double hang_timeout) {
  try {
    return join_job(rank_info, joining_timeouts * hang_timeout);
  } catch (const std::exception& error) {
    if (session.hooks().on_fatal) session.hooks().on_fatal(ExitStatus::of(error));
    throw;
  }
}

}  // namespace

void run_as_rank(Session& session, const RankInfo& rank_info, double hang_timeout,
                 const std::function<void()>& work) {
  const SessionScope scope(session.context());
  if (rank_info.size == 1) {
    work();
    return session.device().synchronize();
  }
  auto joined = std::make_unique<DistributedGroup>(
      session, rank_info, join_or_fail(session, rank_info, hang_timeout), hang_timeout);
  DistributedGroup& group = *joined;
  session.join(std::move(joined));
  // The session's device outlives a failure, so the others hear its cause before they lose their connections.
  try {
    Device& device = session.device();
    group.require_same(
        {{"yoke's version", YOKE_VERSION}, {"--device", device.is_host() ? "a CPU" : "a GPU"}});
    group.watchdog().watch(device.connect(group));
    work();
    device.synchronize();
    group.barrier();
  } catch (const std::exception& error) {
    const ExitStatus own = ExitStatus::of(error);
    const ExitStatus first =
        group.watchdog().fail({own.status, fmt::format("rank {}: {}", group.rank(), own.message)});
    group.watchdog().leave();
    first.raise();
  }
  group.watchdog().leave();
}

}  // namespace yoke
