#include "engine/session_context.h"

#include "engine/activity.h"

namespace yoke {
namespace {

thread_local SessionContext* current_context = nullptr;

}  // namespace

SessionContext* SessionContext::current() {
  return current_context;
}

void SessionContext::log(const std::string& line) {
  const std::lock_guard lock(logger_mutex_);
  if (logger_.line) logger_.line(line);
}

void SessionContext::log(const ProgressUpdate& progress) {
  const std::lock_guard lock(logger_mutex_);
  if (logger_.progress) logger_.progress(progress);
}

void SessionContext::mute() {
  const std::lock_guard lock(logger_mutex_);
  logger_ = {};
}

void SessionContext::note_activity() {
  // Writing only when the flag is clear keeps its cache line shared between the cores.
  if (!is_active_.load(std::memory_order_relaxed)) is_active_.store(true, std::memory_order_relaxed);
}

bool SessionContext::take_activity() {
  return is_active_.exchange(false, std::memory_order_relaxed);
}

SessionScope::SessionScope(SessionContext* context) : outer_(std::exchange(current_context, context)) {}

SessionScope::~SessionScope() {
  current_context = outer_;
}

void note_activity() {
  if (current_context != nullptr) current_context->note_activity();
}

}  // namespace yoke
