#pragma once

#include <string>

namespace yoke {

/// ByteTrack's. The defaults are those of Ultralytics' bytetrack.yaml, whose key each comment starts with.
struct TrackerSettings {
  /// track_high_thresh: a detection with this score is confident, and is matched first.
  double high_score = 0.25;
  /// track_low_thresh: a detection with no more than this is ignored.
  double low_score = 0.1;
  /// new_track_thresh: only a confident detection with this score can start a track.
  double new_track_score = 0.25;
  /// track_buffer: for how many frames a track waits for its object to come back.
  int buffer = 30;
  /// match_thresh: the highest cost, 1 - overlap, at which a confident detection goes on with a track.
  double highest_cost = 0.8;
  /// fuse_score: whether that overlap is multiplied by the detection's score.
  bool fuses_score = true;

  static constexpr int longest_buffer = 100000;

  /// Of a file such as Ultralytics' bytetrack.yaml. That name needs no file.
  static TrackerSettings read(const std::string& path);
  /// Refuses values that are out of range, or that contradict each other.
  void check() const;
};

}  // namespace yoke
