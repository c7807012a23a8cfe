// A session holds what a piece of work needs from its surroundings: a device, a logger, a stop token and a
// process group. None of these is global, so a process can run several sessions, in turn or at once.
//
//   std::stop_source stop;
//   Session session([](const ProcessGroup&) { return open_cpu(); },
//                   {.logger = {.line = show_line}, .stop = stop.get_token()});
//   const SessionScope scope(session.context());
//   detect(options, session, use_result);
//
// One thread at a time drives a session. Any thread may request a stop.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "engine/device.h"
#include "engine/process_group.h"
#include "engine/session_context.h"

namespace yoke {

/// How the program that uses the library stays in control. Every member is optional.
struct SessionHooks {
  Logger logger = {};
  /// Training then saves after the next optimiser step, and detection ends after the frames already read.
  std::stop_token stop = {};
  /// Called when work begins that watches `stop`. The command sets its signal handlers here, so that until
  /// then Ctrl-C ends it at once.
  std::function<void()> on_stoppable = {};
  /// Called once, on any thread, when a job of several ranks fails. The session's other threads may be stuck
  /// in a collective, so the command exits here. If the hook is empty or returns, the group's calls throw.
  std::function<void(const ExitStatus&)> on_fatal = {};
};

class Session {
 public:
  /// The group says which of a machine's GPUs is this rank's, and how many ranks divide its cores.
  using OpenDevice = std::function<std::unique_ptr<Device>(const ProcessGroup&)>;

  /// Opens the device when it is first needed.
  Session(OpenDevice open_device, SessionHooks hooks);
  /// Works on a device that outlives the session.
  explicit Session(Device& device, SessionHooks hooks = {});

  Device& device();
  /// A single rank, unless the session has joined a job.
  ProcessGroup& group() { return *group_; }
  /// For a SessionScope.
  SessionContext* context() { return &context_; }
  const SessionHooks& hooks() const { return hooks_; }

  /// Makes this session one rank of a job. The device must not have been opened.
  void join(std::unique_ptr<ProcessGroup> group);

  /// Announces that `stop_requested` will be checked from now on.
  void begin_stoppable_work() const;
  bool stop_requested() const { return hooks_.stop.stop_requested(); }

 private:
  SessionHooks hooks_;
  SessionContext context_;
  std::unique_ptr<ProcessGroup> group_ = std::make_unique<ProcessGroup>();
  OpenDevice open_device_;
  std::unique_ptr<Device> opened_device_;
  Device* device_ = nullptr;
};

}  // namespace yoke
