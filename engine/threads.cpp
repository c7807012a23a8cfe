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

namespace yoke {
namespace {

/// On a cache line of its own.
struct alignas(64) Run {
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
  // Each thread starts on a run of its own, so that it finds its part of the last op's result in its cache,
  // and then helps with the others'.
  const int threads = static_cast<int>(std::min<int64_t>(size(), count));
  std::array<std::byte, 16 << 10> room;
  std::pmr::monotonic_buffer_resource stack(room.data(), room.size());
  std::pmr::vector<Run> runs(threads, &stack);
  for (int i = 0; i < threads; ++i) {
    runs[i].next.store(count * i / threads, std::memory_order_relaxed);
    runs[i].end = count * (i + 1) / threads;
  }
  const auto work = [&](int thread) {
    for (int i = 0; i < threads; ++i) {
      Run& run = runs[(thread + i) % threads];
      for (int64_t index = 0;
           run.next.load(std::memory_order_relaxed) < run.end && (index = run.next++) < run.end;) {
        task(index, thread);
        note_activity();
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
