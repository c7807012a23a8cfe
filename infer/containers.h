// Checks a video file's container. OpenCV does not tell when it has read, or written, only a part of one.
#pragma once

#include "engine/io/files.h"

namespace yoke {

enum class ContainerState {
  whole,
  /// It ends within a piece whose length it states.
  cut_off,
  /// It has bytes that make no sense, or ends in zeros as an unfinished download does. Frames may be lost.
  suspicious
};

/// Knows MP4, QuickTime, AVI, Matroska, WebM, FLV, WMV and MPEG-TS. Other formats state no lengths to check.
ContainerState inspect_container(const fs::path& video);

}  // namespace yoke
