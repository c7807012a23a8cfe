#include "engine/threads.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory_resource>
#include <vector>

#include "engine/activity.h"
#include "engine/cgroups.h"
#include "engine/session_context.h"

namespace yoke {
namespace {

/// The tasks that one thread starts on. Each range has a cache line of its own.
struct alignas(64) TaskRange {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

struct ThreadPool::Workers : tbb::task_arena {
  using tbb::task_arena::task_arena;
};

ThreadPool::ThreadPool(int threads, int cores)
    : size_(threads > 0 ? threads : cores), workers_(std::make_unique<Workers>(std::min(size_, cores))) {}

ThreadPool::ThreadPool(int threads) : ThreadPool(std::min(threads, core_count()), core_count()) {}

ThreadPool ThreadPool::of_exactly(int threads) {
  return {threads, core_count()};
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, const std::function<void(int64_t, int)>& task) const {
  if (count <= 1 || size() == 1) {
    for (int64_t index = 0; index < count; ++index) {
      task(index, 0);
      note_activity();
    }
    return;
  }
  // Each thread starts on a range of its own, where it finds what it computed for the last op in its cache.
  // Then it helps with the other ranges.
  const int threads = static_cast<int>(std::min<int64_t>(size(), count));
  std::array<std::byte, 16 << 10> room;
  std::pmr::monotonic_buffer_resource stack(room.data(), room.size());
  std::pmr::vector<TaskRange> ranges(threads, &stack);
  for (int i = 0; i < threads; ++i) {
    ranges[i].next.store(count * i / threads, std::memory_order_relaxed);
    ranges[i].end = count * (i + 1) / threads;
  }
  SessionContext* const context = SessionContext::current();
  const auto work = [&](int thread) {
    const SessionScope scope(context);
    for (int i = 0; i < threads; ++i) {
      TaskRange& range = ranges[(thread + i) % threads];
      // Reading before the increment spares a finished range's cache line from writes.
      while (range.next.load(std::memory_order_relaxed) < range.end) {
        const int64_t index = range.next++;
        if (index >= range.end) break;
        task(index, thread);
        if (context != nullptr) context->note_activity();
      }
    }
  };
  workers_->execute([&] { tbb::parallel_for(0, threads, work, tbb::static_partitioner()); });
}

int core_count() {
  // Threads beyond a container's quota would use it up early in each period, and then all stand still.
  static const std::optional<int> quota = cgroup_cores();
  const int cores = tbb::info::default_concurrency();
  return std::min(cores, quota.value_or(cores));
}

}  // namespace yoke
