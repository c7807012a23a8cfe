#include "train/distributed/process_group.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/error.h"
#include "engine/io/console.h"
#include "train/distributed/hub.h"
#include "train/distributed/launcher.h"
#include "train/distributed/packing.h"

namespace yoke {
namespace {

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

}  // namespace

ProcessGroup::ProcessGroup() = default;
ProcessGroup::~ProcessGroup() = default;

ProcessGroup::ProcessGroup(const RankInfo& rank_info, double hang_timeout) : rank_info_(rank_info) {
  if (size() == 1) return;
  hub_ = std::make_unique<Hub>(rank_info, hang_timeout);
  if (rank() > 0) stay_silent();

  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::vector<std::string> hosts = all_gather(host.data());
  machine_ranks_.clear();
  for (int other = 0; other < size(); ++other) {
    if (hosts[other] == hosts[rank()]) machine_ranks_.push_back(other);
  }
  // mpirun and srun may have bound each rank to cores of its own.
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  const auto places = all_gather(hosts[rank()] + Packer().put(cores).bytes);
  core_sharers_ = static_cast<int>(std::ranges::count(places, places[rank()]));
}

std::vector<std::string> ProcessGroup::gather(const std::string& text) {
  if (!hub_) return {text};
  pass_milestone();
  const int64_t meeting = meetings_++;
  hub_->post({Message::Kind::for_first, fmt::format("{}/{}", meeting, rank()), text});
  std::vector<std::string> texts;
  for (int other = 0; other < size() && rank() == 0; ++other) {
    texts.push_back(hub_->await(fmt::format("{}/{}", meeting, other), true));
  }
  return texts;
}

std::string ProcessGroup::broadcast(const std::string& text) {
  if (!hub_) return text;
  pass_milestone();
  const std::string key = std::to_string(meetings_++);
  if (rank() == 0) publish(key, text);
  return hub_->await(key, true);
}

std::vector<std::string> ProcessGroup::all_gather(const std::string& text) {
  return split_texts(broadcast(join_texts(gather(text))));
}

std::vector<double> ProcessGroup::all_reduce_sum(std::vector<double> values) {
  const std::vector<std::string> parts = gather(Packer().put(values).bytes);
  for (size_t other = 1; other < parts.size(); ++other) {
    std::ranges::transform(values, Unpacker{parts[other]}.take_list<double>(), values.begin(), std::plus<>());
  }
  return Unpacker{broadcast(Packer().put(values).bytes)}.take_list<double>();
}

int ProcessGroup::all_reduce_max(int value) {
  for (const std::string& theirs : all_gather(std::to_string(value)))
    value = std::max(value, std::stoi(theirs));
  return value;
}

void ProcessGroup::require_same(const std::map<std::string, std::string>& settings) {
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
      end({2, fmt::format("the ranks differ in {}: rank 0 has '{}', but rank {} has '{}'", name, values.first,
                          other, values.second)});
    }
  }
  barrier();
}

void ProcessGroup::pass_milestone() {
  if (hub_) hub_->pass_milestone();
}

void ProcessGroup::watch(std::shared_ptr<Collectives> collectives) {
  hub_->watch(std::move(collectives));
}

void ProcessGroup::run(const std::function<void()>& work) {
  if (!hub_) return work();
  try {
    work();
  } catch (const std::exception& error) {
    end({dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1,
         fmt::format("rank {}: {}", rank(), error.what())});
  }
  barrier();
  hub_->leave();
}

void ProcessGroup::end(const ExitStatus& verdict) {
  if (hub_) hub_->end(verdict);
  throw_exit_status(verdict);
}

std::string ProcessGroup::address() const {
  return hub_->address();
}

void ProcessGroup::publish(const std::string& key, const std::string& value) {
  hub_->post({Message::Kind::for_all, key, value});
}

std::string ProcessGroup::await(const std::string& key) {
  return hub_->await(key, false);
}

}  // namespace yoke
