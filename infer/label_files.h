// Detections as YOLO label files.
#pragma once

#include "data/instances.h"
#include "engine/io/output_folder.h"

namespace yoke {

/// Within a folder of results.
fs::path label_file_name(const std::string& stem);

/// Writes the detections in an image of this size as a YOLO label file, optionally with a last column of
/// scores. No detections make no file.
void save_labels(OutputFolder& folder, const std::string& stem, const Instances& detections, int width,
                 int height, bool with_scores);

}  // namespace yoke
