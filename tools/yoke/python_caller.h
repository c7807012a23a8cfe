// What the command does for the Python package, which starts it to train on several devices. The other side
// is api/python/yoke/_ranks.py.
#pragma once

#include "train/callback.h"

namespace yoke {

/// If $YOKE_EVENTS_SOCKET is set, a callback that sends a run's events to that socket. Otherwise none.
Callbacks caller_callbacks();

/// If the words are `--launch-ranks COUNT PROGRAM ARGUMENT...`, runs that program as each of this machine's
/// ranks, and returns true.
bool launch_python_ranks(const std::vector<std::string>& words);

}  // namespace yoke
