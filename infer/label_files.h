// Detections as YOLO label files.
#pragma once

#include <span>

#include "engine/io/output_folder.h"
#include "tasks/nms.h"

namespace yoke {

/// Makes each a different name, by numbering the repeats: a, a-2, a-3.
std::vector<std::string> made_distinct(std::vector<std::string> stems);

/// Within a folder of results.
fs::path label_file_name(const std::string& stem);

/// As a YOLO label file, optionally with a last column of scores. No detections make no file.
void save_labels(OutputFolder& folder, const std::string& stem, std::span<const Detection> detections,
                 int width, int height, bool with_scores);

}  // namespace yoke
