// The stages of `yoke detect`, which a caller runs in turn or as a pipeline.
//
//   Detector detector(options, find_sources(options.sources), predictor, writer);
//   for (Frames frames; !(frames = detector.read()).empty();) {
//     detector.run(frames);
//     detector.finish(frames, use);
//   }
//   const DetectSummary summary = detector.close();
#pragma once

#include "engine/io/log.h"
#include "infer/detection.h"
#include "infer/frames.h"

namespace yoke {

using Frames = std::vector<Frame>;

/// Each stage takes the groups of frames in order. Different stages may work at once.
class Detector {
 public:
  /// The options, the predictor and the writer, which may be null, must outlive it.
  Detector(const DetectOptions& options, std::vector<Source> sources, Predictor& predictor,
           FrameWriter* writer);

  const std::vector<Source>& sources() const { return sources_; }
  const std::vector<std::string>& names() const { return names_; }
  /// Whether there is memory for each stage to hold a group at the same time.
  bool can_overlap() const { return most_frames_ >= 3; }

  /// Whether these frames are so large that no others should be read until they are gone.
  static bool fills_memory(const Frames& frames);

  /// The most frames in a group. One that is tiled is a batch by itself.
  int group_size() const { return tiling_ ? 1 : can_overlap() ? most_frames_ / 3 : most_frames_; }

  /// The next group; none at the end.
  Frames read();
  /// Runs the network.
  void run(Frames& frames);
  /// Postprocesses, tracks and saves the frames. Then it logs each, and passes those without a fault to
  /// `use`.
  void finish(Frames& frames, const std::function<void(const FrameResult&)>& use);
  /// Completes the writer's files.
  DetectSummary close();

 private:
  void run_batch(std::span<Frame> frames);
  void run_tiles(Frame& frame);
  void suggest_tiles(const Frame& frame);
  void report(const Frame& frame, const std::function<void(const FrameResult&)>& use);

  const DetectOptions& options_;
  std::vector<Source> sources_;
  Predictor& predictor_;
  FrameWriter* writer_;
  std::vector<std::string> names_;
  Tiling tiling_;
  cv::Size limit_;
  FrameReader reader_;
  ThreadPool workers_;
  int most_frames_;
  std::optional<SequenceTracker> tracker_;
  DetectSummary summary_;
  Stopwatch since_said_;
  bool has_suggested_tiles_ = false;
};

}  // namespace yoke
