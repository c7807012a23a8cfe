// Lets a watchdog tell slow work from a hang.
#pragma once

namespace yoke {

/// Records that the calling thread has got something done for its session. It is cheap, so loops call it for
/// every kernel, image or block of a file.
void note_activity();

}  // namespace yoke
