// Ties a thread to the session that it works for, so that `say` and `note_activity` need no argument.
//
//   const SessionScope scope(session.context());
//   say("Read {} images", count);                               // goes to that session's logger
//   auto done = async_in_session(std::launch::async, work);     // and so does whatever `work` says
//
// The tasks of a ThreadPool work for the session of the thread that calls `run`.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <utility>

namespace yoke {

/// How far a long piece of work, such as an epoch, has come.
struct ProgressUpdate {
  std::string title;
  int done = 0, total = 0;
  /// Such as "loss 0.0412  85.0 img/s".
  std::string status;
  /// Since that work began.
  double seconds = 0;
};

/// Receives what a session has to tell people. The calls come from any of its threads, but one at a time, and
/// must not throw. Either function may be empty.
struct Logger {
  std::function<void(const std::string&)> line = {};
  std::function<void(const ProgressUpdate&)> progress = {};
};

/// The part of a session that all of its threads share.
class SessionContext {
 public:
  explicit SessionContext(Logger logger) : logger_(std::move(logger)) {}

  /// That of the calling thread; null outside any scope.
  static SessionContext* current();

  void log(const std::string& line);
  void log(const ProgressUpdate& progress);
  /// Drops everything that is logged from now on. Only rank 0 speaks for a job.
  void mute();

  void note_activity();
  /// Whether any thread has noted activity since the last call.
  bool take_activity();

 private:
  Logger logger_;
  std::mutex logger_mutex_;
  std::atomic<bool> is_active_ = false;
};

/// While it lives, the calling thread works for `context`'s session. Scopes nest.
class SessionScope {
 public:
  explicit SessionScope(SessionContext* context);
  ~SessionScope();
  SessionScope(const SessionScope&) = delete;
  SessionScope& operator=(const SessionScope&) = delete;

 private:
  SessionContext* outer_;
};

/// std::async, whose thread works for the calling thread's session.
template <class Function, class... Args>
auto async_in_session(std::launch policy, Function function, Args... args) {
  const auto in_session = [](SessionContext* context, Function&& work, Args&&... values) {
    const SessionScope scope(context);
    return std::invoke(std::move(work), std::move(values)...);
  };
  return std::async(policy, in_session, SessionContext::current(), std::move(function), std::move(args)...);
}

}  // namespace yoke
