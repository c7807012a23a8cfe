// Which frames are tracked together. Each video or stream is a sequence, and so are the images of one folder.
#pragma once

#include <memory>
#include <span>

#include "infer/sources.h"
#include "infer/tracking/byte_track.h"

namespace yoke {

struct Frame;

struct TrackingOptions {
  TrackerSettings settings = {};
  /// Whether all sources are one sequence.
  bool persists = false;
  /// If not null, this tracker is used, and so can go on from the frames of an earlier call.
  std::shared_ptr<ByteTracker> tracker = {};
};

/// Sorts each folder's images by the numbers in their names, so that 2.jpg comes before 10.jpg. Images that
/// are not in the order of their names have been put in order by the user, and stay in it.
void put_frames_in_order(std::span<Source> sources);

/// For each source, the name of its sequence. No two sequences have the same.
std::vector<std::string> sequence_names(std::span<const Source> sources);

class SequenceTracker {
 public:
  /// The sources must outlive it.
  SequenceTracker(const TrackingOptions& options, std::span<const Source> sources);

  /// Takes every frame in order, including those with a fault. It keeps only the detections that have a
  /// track, and says where the frame is in its sequence.
  void update(Frame& frame);

 private:
  std::span<const Source> sources_;
  std::vector<std::string> names_;
  std::shared_ptr<ByteTracker> tracker_;
  /// The position of the last frame's source.
  size_t source_ = 0;
  /// In this sequence: the frames of the sources before that one, and the number of the last frame.
  int64_t earlier_frames_ = 0, last_frame_ = 0;
};

}  // namespace yoke
