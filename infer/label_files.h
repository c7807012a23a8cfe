// Detections as YOLO label files.
#pragma once

#include "engine/io/output_folder.h"
#include "tasks/result_format.h"

namespace yoke {

/// Within a folder of results.
fs::path label_file_name(const std::string& stem);

/// Writes an image's results as a label file of their task. No results make no file.
void save_labels(OutputFolder& folder, const std::string& stem, const ResultFormat& format,
                 const Instances& detections, const LabelFileStyle& style);

}  // namespace yoke
