#pragma once

namespace yoke {

/// From now on, SIGINT, SIGTERM and SIGHUP only ask for a stop. A second SIGINT still ends the process.
void catch_interruptions();
bool was_interrupted();
/// As under nohup, where a terminal that closes must not stop the run.
bool ignores_hangups();

}  // namespace yoke
