#include "tools/yoke/signals.h"

#include <csignal>

namespace yoke {
namespace {

// Nothing registers a callback on it, so a request only sets atomic bits, which a signal handler may do. It
// is never destroyed, since a signal can come while the process exits.
std::stop_source& signal_stop_source() {
  static auto* const source = new std::stop_source;
  return *source;
}

}  // namespace

void ignore_write_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void catch_stop_signals() {
  // The handler must not be the first to call this, which allocates.
  signal_stop_source();
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { signal_stop_source().request_stop(); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  if (!ignores_hangups()) sigaction(SIGHUP, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

std::stop_token signal_stop_token() {
  return signal_stop_source().get_token();
}

bool ignores_hangups() {
  struct sigaction current {};
  sigaction(SIGHUP, nullptr, &current);
  return current.sa_handler == SIG_IGN;
}

}  // namespace yoke
