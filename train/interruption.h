#pragma once

namespace yoke {

/// From now on, SIGINT and SIGTERM only ask for a stop. A second SIGINT still ends the process.
void catch_interruptions();
bool was_interrupted();

}  // namespace yoke
