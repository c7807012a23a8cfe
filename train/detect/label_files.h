// Detections as YOLO label files.
#pragma once

#include <span>

#include "engine/io/files.h"
#include "train/detect/nms.h"

namespace yoke {

/// Makes each a different name, by numbering the repeats: a, a-2, a-3.
std::vector<std::string> made_distinct(std::vector<std::string> stems);

/// As a YOLO label file, optionally with a last column of scores. No detections make no new file.
void save_labels(const fs::path& path, std::span<const Detection> detections, int width, int height,
                 bool with_scores);

}  // namespace yoke
