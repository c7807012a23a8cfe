#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "engine/process_group.h"
#include "train/distributed/star.h"

namespace yoke {

/// A key-value store over the ranks of a job. Each rank holds a copy of the values that are meant for it, and
/// all of them travel through rank 0.
class Store {
 public:
  explicit Store(Star& star) : star_(star) {}

  void set_for_all(const std::string& key, const std::string& value);
  void set_for_rank_0(const std::string& key, const std::string& value);
  /// Waits until the key has been set.
  std::string get(const std::string& key);
  /// The same, and removes it from this rank's copy.
  std::string take(const std::string& key);

  /// Takes in a value that has come over a link.
  void deliver(const Message& message);
  /// Makes every `get` and `take` throw, those that are waiting too.
  void abort(const ExitStatus& failure);

 private:
  void set(const Message& message);
  std::unique_lock<std::mutex> wait_for(const std::string& key);

  Star& star_;
  std::map<std::string, std::string> values_;
  std::optional<ExitStatus> failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace yoke
