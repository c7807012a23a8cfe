#include "train/interruption.h"

#include <atomic>
#include <csignal>

namespace yoke {
namespace {

std::atomic<bool> is_asked_to_stop;

}  // namespace

void catch_interruptions() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { is_asked_to_stop = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  if (!ignores_hangups()) sigaction(SIGHUP, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

bool ignores_hangups() {
  struct sigaction current {};
  sigaction(SIGHUP, nullptr, &current);
  return current.sa_handler == SIG_IGN;
}

bool was_interrupted() {
  return is_asked_to_stop;
}

}  // namespace yoke
