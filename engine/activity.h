#pragma once
// Lets a watchdog tell slow work from a hang.

namespace yoke {

/// For any thread, whenever it has got something done.
void note_activity();
/// Whether that happened since the last call.
bool take_activity();

}  // namespace yoke
