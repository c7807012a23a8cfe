#pragma once

#include "engine/io/files.h"

namespace yoke {

/// Whether an MP4, QuickTime, AVI or Matroska file is shorter than its own headers say. OpenCV tells neither
/// that it has read such a file nor that it has written one.
bool is_cut_off(const fs::path& video);
/// How long an MP4 or QuickTime file plays; zero if it does not say. One that was trimmed without being
/// encoded again holds more frames than it plays.
double playing_seconds(const fs::path& video);

}  // namespace yoke
