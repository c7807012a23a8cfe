#include "train/callback_list.h"

#include <algorithm>

namespace yoke {

size_t memory_needed_by(const Callbacks& callbacks) {
  size_t bytes = 0;
  for (const auto& callback : callbacks) bytes += callback->memory_needed();
  return bytes;
}

CallbackList::~CallbackList() {
  for (size_t i = 0; i < started_; ++i) callbacks_[i]->on_failure();
}

void CallbackList::on_start(const StartEvent& event) {
  for (const auto& callback : callbacks_) {
    ++started_;
    callback->on_start(event);
  }
}

void CallbackList::on_results(const ResultsEvent& event) {
  for (const auto& callback : callbacks_) callback->on_results(event);
}

void CallbackList::on_end(const EndEvent& event) {
  notify(&TrainCallback::on_end, event);
  started_ = 0;
  rethrow_failure();
}

void CallbackList::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

bool CallbackList::wants_stop() const {
  return std::ranges::any_of(callbacks_, &TrainCallback::wants_stop);
}

}  // namespace yoke
