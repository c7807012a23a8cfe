// One stage of a pipeline.
//
//   BackgroundThread reader;
//   std::future<Frames> next = reader.start([&] { return detector.read(); });
//
// std::async would start a thread for each group of frames. OpenCV keeps about a kilobyte for every thread
// that has ever used it, which adds up to gigabytes in a day of following a camera.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/session_context.h"

namespace yoke {

/// Runs tasks in order, for the session of the thread that made it. The destructor waits for all of them.
class BackgroundThread {
 public:
  template <class Work>
  auto start(Work work) {
    const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    const std::lock_guard lock(mutex_);
    tasks_.emplace_back([task] { (*task)(); });
    has_tasks_.notify_one();
    return result;
  }

 private:
  void serve(const std::stop_token& stop, SessionContext* context) {
    const SessionScope scope(context);
    for (std::unique_lock lock(mutex_); has_tasks_.wait(lock, stop, [&] { return !tasks_.empty(); });) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_{
      [this, context = SessionContext::current()](const std::stop_token& stop) { serve(stop, context); }};
};

}  // namespace yoke
