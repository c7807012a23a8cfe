#include "train/distributed/store.h"

#include "engine/activity.h"

namespace yoke {

void Store::set_for_all(const std::string& key, const std::string& value) {
  set({Message::Kind::value_for_all, key, value});
}

void Store::set_for_rank_0(const std::string& key, const std::string& value) {
  set({Message::Kind::value_for_rank_0, key, value});
}

// A value for all comes back from rank 0 to the rank that set it, as it does to the others.
void Store::set(const Message& message) {
  if (star_.own_rank() == 0) return deliver(message);
  star_.send(message);
}

void Store::deliver(const Message& message) {
  // Passing the value on comes first. Otherwise rank 0 could take it, finish and leave without doing so.
  if (star_.own_rank() == 0 && message.kind == Message::Kind::value_for_all) star_.send(message);
  const std::lock_guard lock(mutex_);
  values_[message.key] = message.value;
  changed_.notify_all();
}

std::unique_lock<std::mutex> Store::wait_for(const std::string& key) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return failure_ || values_.contains(key); });
  if (failure_) failure_->raise();
  note_activity();
  return lock;
}

std::string Store::get(const std::string& key) {
  const std::unique_lock lock = wait_for(key);
  return values_.at(key);
}

std::string Store::take(const std::string& key) {
  const std::unique_lock lock = wait_for(key);
  return std::move(values_.extract(key).mapped());
}

void Store::abort(const ExitStatus& failure) {
  const std::lock_guard lock(mutex_);
  failure_ = failure;
  changed_.notify_all();
}

}  // namespace yoke
