// Everything that the command writes to standard error.
#pragma once

#include <string>

#include "engine/session.h"

namespace yoke {

/// Prints each line. On a terminal, progress is a bar that the next line replaces. Elsewhere, it is a plain
/// line every 30 seconds.
Logger terminal_logger();
/// That logger, and a stop by signals.
SessionHooks terminal_hooks();

/// Prints "yoke: " and the message.
void print_failure(const std::string& message);

}  // namespace yoke
