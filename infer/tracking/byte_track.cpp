#include "infer/tracking/byte_track.h"

#include <algorithm>
#include <utility>

#include "infer/tracking/assignment.h"
#include "infer/tracking/box_filter.h"
#include "infer/tracking/shapes.h"

namespace yoke {
namespace {

/// The highest costs for a doubtful detection, and for confirming a new track.
constexpr double highest_doubtful_cost = 0.5, highest_confirming_cost = 0.7;
/// How many times their size the boxes have in the last round for confirmed tracks.
constexpr double widened_scale = 2;
/// Two boxes are nested if they share this much of the smaller one. A new track that is nested with a
/// confirmed one needs more frames than the usual two.
constexpr double nested_share = 0.7;
constexpr int frames_to_confirm_nested = 5;
/// A track considers only its best detections, which bounds the memory if thousands of boxes lie on one spot.
constexpr size_t most_pairings = 32;

}  // namespace

struct ByteTracker::Track {
  BoxFilter filter;
  /// Zero until the track is confirmed.
  int64_t id = 0;
  int64_t frames_seen = 1;
  /// For how many frames it has had no detection, not counting the frame in progress.
  int frames_lost = 0;
  /// Its detection in that frame, or -1.
  int detection = -1;
};

/// Matches one frame's detections with the tracks, in several rounds.
class ByteTracker::FrameMatching {
 public:
  struct Round {
    /// Whether it is for the confirmed tracks, or for the new ones.
    bool is_for_confirmed;
    double highest_cost;
    bool fuses_score;
    /// Of all boxes, about their centres.
    double scale = 1;
  };

  FrameMatching(const Instances& found, std::vector<Track>& tracks, const TrackerSettings& settings)
      : found_(found), tracks_(tracks), is_taken_(found.size()) {
    for (int i = 0; i < std::ssize(found); ++i) {
      const RotatedBox box = RotatedBox::of(found, i);
      if (!(box.width > 0 && box.height > 0 && std::isfinite(box.width * box.height + box.angle))) continue;
      if (found.scores[i] >= static_cast<float>(settings.high_score)) {
        confident.push_back(i);
      } else if (found.scores[i] > static_cast<float>(settings.low_score)) {
        doubtful.push_back(i);
      }
    }
  }

  /// Gives the tracks that have no detection yet the best of `detections`, and moves those to `taken`.
  void match(std::vector<int>& detections, const Round& round) {
    if (detections.empty()) return;
    const DetectionShapes shapes(found_, detections, round.scale);
    std::vector<Track*> rows;
    std::vector<std::vector<Pairing>> pairings;
    for (Track& track : tracks_) {
      if (track.detection >= 0 || (track.id > 0) != round.is_for_confirmed) continue;
      rows.push_back(&track);
      pairings.push_back(pairings_of({track.filter.box(), round.scale}, shapes, round));
    }
    const std::vector<int> columns = best_assignment(pairings, static_cast<int>(found_.size()));
    for (size_t row = 0; row < rows.size(); ++row) {
      if (columns[row] < 0) continue;
      rows[row]->detection = taken.emplace_back(columns[row]);
      is_taken_[columns[row]] = true;
    }
    std::erase_if(detections, [&](int detection) { return is_taken_[detection]; });
  }

  /// The positions of the detections that are still free, and of the others.
  std::vector<int> confident, doubtful, taken;

 private:
  std::vector<Pairing> pairings_of(const TrackedShape& place, const DetectionShapes& shapes,
                                   const Round& round) const {
    std::vector<Pairing> pairings;
    shapes.for_each_touching(place.bounds, [&](int detection, const TrackedShape& shape) {
      const double overlap =
          found_.angles.empty() ? iou(place.bounds, shape.bounds) : place.rotated_overlap(shape);
      const double cost = 1 - overlap * (round.fuses_score ? found_.scores[detection] : 1);
      if (cost < round.highest_cost) pairings.push_back({detection, round.highest_cost - cost});
    });
    if (pairings.size() <= most_pairings) return pairings;
    std::ranges::partial_sort(pairings, pairings.begin() + most_pairings, std::greater<>(), &Pairing::gain);
    return {pairings.begin(), pairings.begin() + most_pairings};
  }

  const Instances& found_;
  std::vector<Track>& tracks_;
  std::vector<bool> is_taken_;
};

ByteTracker::ByteTracker(const TrackerSettings& settings) : settings_(settings) {}

ByteTracker::~ByteTracker() = default;

void ByteTracker::configure(const TrackerSettings& settings) {
  const std::lock_guard lock(mutex_);
  settings_ = settings;
}

std::vector<int64_t> ByteTracker::identify(const Instances& found) {
  const std::lock_guard lock(mutex_);
  for (Track& track : tracks_) {
    track.filter.predict();
    track.detection = -1;
  }
  FrameMatching frame(found, tracks_, settings_);
  const bool fuses = settings_.fuses_score;
  frame.match(frame.confident, {true, settings_.highest_cost, fuses});
  frame.match(frame.doubtful, {true, highest_doubtful_cost, false});
  frame.match(frame.confident, {true, settings_.highest_cost, fuses, widened_scale});
  const DetectionShapes confirmed(found, frame.taken);
  frame.match(frame.confident, {false, highest_confirming_cost, fuses});

  std::vector<int64_t> ids(found.size());
  for (Track& track : tracks_) {
    track.frames_lost = track.detection < 0 ? track.frames_lost + 1 : 0;
    if (track.detection < 0) continue;
    const RotatedBox seen = RotatedBox::of(found, track.detection);
    track.filter.correct(seen, found.scores[track.detection]);
    ++track.frames_seen;
    if (track.id == 0 && (track.frames_seen >= frames_to_confirm_nested ||
                          confirmed.largest_share_with(seen.bounds()) < nested_share)) {
      track.id = ++last_id_;
    }
    ids[track.detection] = track.id;
  }
  std::erase_if(
      tracks_, [&](const Track& track) { return track.frames_lost > (track.id > 0 ? settings_.buffer : 0); });

  for (const int i : frame.confident) {
    if (found.scores[i] < static_cast<float>(settings_.new_track_score)) continue;
    if (is_first_frame_) ids[i] = ++last_id_;
    tracks_.push_back({BoxFilter(RotatedBox::of(found, i)), ids[i]});
  }
  is_first_frame_ = false;
  return ids;
}

void ByteTracker::update(Instances& found) {
  found.ids = identify(found);
  found.keep([&](size_t i) { return found.ids[i] > 0; });
}

void ByteTracker::reset() {
  const std::lock_guard lock(mutex_);
  tracks_.clear();
  last_id_ = 0;
  is_first_frame_ = true;
}

}  // namespace yoke
