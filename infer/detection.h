// Predicts on files, videos and streams, as `yoke detect` and `yoke track` do.
#pragma once

#include "engine/session.h"
#include "infer/predictor.h"
#include "infer/sequences.h"

namespace yoke {

struct Frame;

struct DetectOptions {
  PredictorOptions predictor;
  std::vector<std::string> sources;
  /// A data.yaml whose class names replace those of the weights.
  fs::path data;
  /// What images are fitted into. By default, the size that the weights were validated at.
  std::optional<ImageSize> image_size;
  /// Whether they are padded to all of that size, and not only to a multiple of the stride.
  bool fills_size = false;
  /// Numbers or names. If there are any, only those classes are kept.
  std::vector<std::string> classes = {};
  /// Every so many frames of a video are used.
  int video_stride = 1;
  int workers = 8;
  /// Whether each frame keeps its `original`.
  bool keeps_originals = false;
  /// With these, only the detections that have a track are kept, each with its id.
  std::optional<TrackingOptions> tracking = {};
};

struct FrameResult {
  const Source& source;
  /// From 1 in a video, and 0 for an image.
  int64_t frame;
  /// In the image's own pixels.
  const Instances& detections;
  const std::vector<std::string>& names;
  const ResultFormat& format;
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

/// Saves what `detect` finds. report/result_files.h has the one that `yoke detect` uses.
class FrameWriter {
 public:
  virtual ~FrameWriter() = default;

  /// Whether frames must keep their images until they are saved.
  virtual bool needs_images() const = 0;
  /// What drawing holds, beside the frames. Zero if nothing is drawn.
  virtual size_t drawing_bytes() const = 0;

  /// Called before the first frame. The arguments last until `finish`.
  virtual void start(const std::vector<Source>& sources, const Task& task,
                     const std::vector<std::string>& names) = 0;
  /// May draw on the frame's image. Several threads call it at once.
  virtual void save(Frame& frame) const = 0;
  /// Called after `save` with the frames of a video, in order.
  virtual void add_to_video(const Frame& frame, int video_stride) = 0;
  /// Called after `save` with the frames that are tracked, in order.
  virtual void add_to_tracks(const Frame& frame) = 0;
  /// Returns the folder of the results.
  virtual fs::path finish() = 0;
};

/// Calls `use` for each image and frame, in order. An interrupt ends it early, with its files whole. Refuses
/// sources of which none can be read.
DetectSummary detect(const DetectOptions& options, Session& session,
                     const std::function<void(const FrameResult&)>& use, FrameWriter* writer = nullptr);

}  // namespace yoke
