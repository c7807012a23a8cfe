// How the command answers signals. The library sets no handlers.
#pragma once

#include <stop_token>

namespace yoke {

/// Ignores SIGPIPE and SIGXFSZ. A reader of the log that goes away must not end a run, and a file that passes
/// a size limit is an error with a message, like a full disk.
void ignore_write_signals();

/// From now on, SIGINT, SIGTERM and SIGHUP only request a stop. A second SIGINT still ends the process.
void catch_stop_signals();
/// The token that those signals set.
std::stop_token signal_stop_token();

/// True under nohup, where a terminal that closes must not stop the run.
bool ignores_hangups();

}  // namespace yoke
