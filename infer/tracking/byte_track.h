// ByteTrack (Zhang et al., arXiv:2110.06864), which gives the objects in a video lasting identities.
//
//   ByteTracker tracker({});
//   for (Instances& found : frames) {   // with scores down to `low_score`
//     tracker.update(found);
//     for (size_t i = 0; i < found.size(); ++i) use(found.ids[i], found.boxes[i]);
//   }
//
// A Kalman filter predicts where each track is now. The confident detections are matched with those places by
// their overlap. The tracks that are left then get a second chance with the doubtful detections, since an
// object that is partly hidden has a low score. Doubtful detections never start a track.
//
// Three things are not in the paper. Each saves identity switches:
// - Before a confident detection may start a track, it is offered to the tracks that are still left, with all
//   boxes enlarged. An object that comes out from behind something is seldom just where it was predicted.
// - The filter trusts a detection less if its score is low, and does not extrapolate sizes.
// - A new track inside a confirmed one, or around it, takes longer to confirm. Detectors often box a part of
// an
//   object, or two objects together, for a few frames.
#pragma once

#include <mutex>
#include <vector>

#include "data/instances.h"
#include "infer/tracking/settings.h"

namespace yoke {

/// Calls from several threads take turns.
class ByteTracker {
 public:
  explicit ByteTracker(const TrackerSettings& settings);
  ~ByteTracker();

  /// For the frames from now on. The tracks stay.
  void configure(const TrackerSettings& settings);
  /// Takes the next frame's detections, and returns the id of each, counted from 1. A detection has 0 if it
  /// belongs to no track, or to a new one that is not confirmed yet. The first frame needs no
  /// confirming.
  std::vector<int64_t> identify(const Instances& found);
  /// The same, but it keeps only the detections that have an id, and fills in their `ids`.
  void update(Instances& found);
  /// Starts another video, whose ids count from 1 again.
  void reset();

 private:
  struct Track;
  class FrameMatching;

  std::mutex mutex_;
  TrackerSettings settings_;
  std::vector<Track> tracks_;
  int64_t last_id_ = 0;
  bool is_first_frame_ = true;
};

}  // namespace yoke
