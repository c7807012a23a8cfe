#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace yoke {

/// Runs independent tasks on a fixed number of threads. Idle threads steal work, so a core that the
/// data loader has taken does not hold up the others.
class ThreadPool {
 public:
  /// 0 means every core, and so do more than there are.
  explicit ThreadPool(int threads = 0);
  /// Divides work for this many even on fewer cores, and so gives a larger machine's results.
  static ThreadPool of_exactly(int threads);
  ~ThreadPool();

  int size() const { return size_; }
  /// Calls `task(index, thread)` for each index below `count`; `thread` is below `size()`.
  void run(int64_t count, const std::function<void(int64_t, int)>& task) const;

 private:
  struct Workers;
  ThreadPool(int threads, int cores);

  int size_;
  std::unique_ptr<Workers> workers_;
};

/// The cores that this process may run on.
int core_count();

}  // namespace yoke
