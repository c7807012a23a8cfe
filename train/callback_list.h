#pragma once

#include <exception>

#include "train/callback.h"

namespace yoke {

/// Gives one run's events to its callbacks, and holds back their exceptions until the run can stop.
class CallbackList {
 public:
  explicit CallbackList(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}
  CallbackList(const CallbackList&) = delete;
  /// Calls `on_failure` on the callbacks that have started and not ended.
  ~CallbackList();

  // An exception from one of these two passes straight through.
  void on_start(const StartEvent& event);
  void on_results(const ResultsEvent& event);

  // An exception from one of these is kept for `rethrow_failure`.
  void on_batch(const BatchEvent& event) { notify(&TrainCallback::on_batch, event); }
  void on_checkpoint(const CheckpointEvent& event) { notify(&TrainCallback::on_checkpoint, event); }
  void on_epoch(const EpochEvent& event) { notify(&TrainCallback::on_epoch, event); }

  /// Lets every callback finish its output, and then throws the first failure if there was one.
  void on_end(const EndEvent& event);

  bool has_failed() const { return failure_ != nullptr; }
  void rethrow_failure() const;
  bool wants_stop() const;

 private:
  template <class Event>
  void notify(void (TrainCallback::*handler)(const Event&), const Event& event) {
    for (size_t i = 0; i < started_; ++i) {
      try {
        (*callbacks_[i].*handler)(event);
      } catch (...) {
        if (!failure_) failure_ = std::current_exception();
      }
    }
  }

  Callbacks callbacks_;
  /// How many of them are between `on_start` and `on_end`.
  size_t started_ = 0;
  std::exception_ptr failure_;
};

}  // namespace yoke
