#include "engine/threads.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "engine/activity.h"

namespace yoke {

struct ThreadPool::Workers : tbb::task_arena {
  using tbb::task_arena::task_arena;
};

ThreadPool::ThreadPool(int threads)
    : workers_(std::make_unique<Workers>(threads > 0 ? std::min(threads, core_count()) : core_count())) {}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const {
  return workers_->max_concurrency();
}

void ThreadPool::run(int64_t count, const std::function<void(int64_t, int)>& task) const {
  const auto run_task = [&](int64_t index, int thread) {
    task(index, thread);
    note_activity();
  };
  if (count <= 1 || size() == 1) {
    for (int64_t index = 0; index < count; ++index) run_task(index, 0);
    return;
  }
  workers_->execute([&] {
    const auto run_one = [&](int64_t index) {
      run_task(index, tbb::this_task_arena::current_thread_index());
    };
    tbb::parallel_for(int64_t{0}, count, run_one, tbb::simple_partitioner());
  });
}

int core_count() {
  return tbb::info::default_concurrency();
}

}  // namespace yoke
