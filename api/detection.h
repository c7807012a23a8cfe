// All that `yoke detect` does once its flags are parsed. It runs the same Predictor as the public header's
// `predict`, on frames that it reads from files, videos and streams.
#pragma once

#include "infer/detection.h"
#include "report/result_files.h"

namespace yoke {

/// The highest --max-det.
constexpr int highest_max_detections = 30000;

/// Calls `use` for each image and frame, writes the files that are asked for, and logs a summary.
DetectSummary run_detection(const DetectOptions& options, const ResultFiles::Options& files, Session& session,
                            const std::function<void(const FrameResult&)>& use);

}  // namespace yoke
