#pragma once

#include "engine/session.h"
#include "infer/predictor.h"
#include "infer/run_folder.h"
#include "infer/sources.h"
#include "report/box_style.h"

namespace yoke {

struct DetectOptions {
  PredictorOptions predictor{{}, detect_defaults};
  std::vector<std::string> sources;
  /// A data.yaml whose class names replace those of the weights.
  fs::path data;
  /// What images are fitted into. By default, the size that the weights were validated at.
  std::optional<ImageSize> image_size;
  /// Every so many frames of a video are used.
  int video_stride = 1;
  int workers = 8;
  RunLocation location{"runs/detect"};
  bool skips_pictures = false, saves_labels = false, saves_scores = false, saves_crops = false;
  BoxStyle style;
};

struct FrameResult {
  const Source& source;
  /// From 1 in a video, and 0 for an image.
  int64_t frame;
  /// In the image's own pixels.
  const std::vector<Detection>& detections;
  const std::vector<std::string>& names;
};

struct DetectSummary {
  /// Empty if nothing was to be saved.
  fs::path folder;
  int64_t frames = 0;
  /// The sources that could not be read.
  std::vector<std::string> skipped = {};
  /// The videos that end early, each with the number of frames that it gave.
  std::vector<std::pair<std::string, int64_t>> cut_off = {};
};

/// Calls `use` for each image and frame, in order. An interrupt ends it early, with its files whole. Refuses
/// sources of which none can be read.
DetectSummary detect(const DetectOptions& options, Session& session,
                     const std::function<void(const FrameResult&)>& use);

}  // namespace yoke
