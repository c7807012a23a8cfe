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
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

bool was_interrupted() {
  return is_asked_to_stop;
}

}  // namespace yoke
