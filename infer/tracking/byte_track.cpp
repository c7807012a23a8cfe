#include "infer/tracking/byte_track.h"

#include <algorithm>
#include <utility>

#include "infer/tracking/assignment.h"
#include "infer/tracking/box_filter.h"
#include "ops/detection/prob_iou.h"

namespace yoke {
namespace {

/// The highest costs for a doubtful detection, and for confirming a new track.
constexpr double highest_doubtful_cost = 0.5, highest_confirming_cost = 0.7;
/// How many times their size the boxes have in the last round for confirmed tracks.
constexpr double widened_scale = 2;
/// A track considers only its best detections, which bounds the memory if thousands of boxes lie on one spot.
constexpr size_t most_pairings = 32;

}  // namespace

/// A detection, or a track's predicted place.
struct TrackedShape {
  RotatedBox box;
  BoundingBox bounds;

  TrackedShape(const RotatedBox& own, double scale)
      : box{own.x, own.y, own.width * scale, own.height * scale, own.angle}, bounds(box.bounds()) {}

  /// ProbIoU for rotated boxes, as in their NMS, and else the IoU.
  double overlap(const TrackedShape& other, bool is_rotated) const {
    const double upright = iou(bounds, other.bounds);
    return is_rotated && upright > 0 ? prob_iou(gaussian(), other.gaussian()) : upright;
  }
  Gaussian<double> gaussian() const {
    return Gaussian<double>({{box.x, box.y, box.width, box.height}, Rotation<double>::by(box.angle)});
  }
};

struct ByteTracker::Track {
  BoxFilter filter;
  /// Zero until the track is confirmed.
  int64_t id = 0;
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
      : found_(found), tracks_(tracks) {
    for (int i = 0; i < std::ssize(found); ++i) {
      const RotatedBox one = box(i);
      if (!(one.width > 0 && one.height > 0 && std::isfinite(one.width * one.height + one.angle))) continue;
      if (found.scores[i] >= static_cast<float>(settings.high_score)) {
        confident.push_back(i);
      } else if (found.scores[i] > static_cast<float>(settings.low_score)) {
        doubtful.push_back(i);
      }
    }
  }

  RotatedBox box(int detection) const { return RotatedBox::of(found_, detection); }

  /// Gives the tracks that have no detection yet the best of `detections`, from which it removes those.
  void match(std::vector<int>& detections, const Round& round) {
    if (detections.empty()) return;
    Choices choices;
    for (int& detection : detections) {
      const Choice& added = choices.from_left.emplace_back(Choice{{box(detection), round.scale}, &detection});
      choices.widest = std::max(choices.widest, added.shape.bounds.width());
    }
    std::ranges::stable_sort(choices.from_left, {}, &Choice::left);
    std::vector<Track*> rows;
    std::vector<std::vector<Pairing>> pairings;
    for (Track& track : tracks_) {
      if (track.detection >= 0 || (track.id > 0) != round.is_for_confirmed) continue;
      rows.push_back(&track);
      pairings.push_back(pairings_of({track.filter.box(), round.scale}, choices, round));
    }
    const std::vector<int> columns = best_assignment(pairings, static_cast<int>(detections.size()));
    for (size_t row = 0; row < rows.size(); ++row) {
      if (columns[row] >= 0)
        rows[row]->detection = std::exchange(*choices.from_left[columns[row]].detection, -1);
    }
    std::erase(detections, -1);
  }

  /// The detections that no track has taken.
  std::vector<int> confident, doubtful;

 private:
  struct Choice {
    TrackedShape shape;
    int* detection;

    double left() const { return shape.bounds.left; }
  };
  /// In this order, a track need only look at those in its own strip of the image.
  struct Choices {
    std::vector<Choice> from_left;
    double widest = 0;
  };

  std::vector<Pairing> pairings_of(const TrackedShape& place, const Choices& choices,
                                   const Round& round) const {
    const std::vector<Choice>& all = choices.from_left;
    std::vector<Pairing> pairings;
    for (auto at = std::ranges::lower_bound(all, place.bounds.left - choices.widest, {}, &Choice::left);
         at != all.end() && at->left() < place.bounds.right; ++at) {
      const double overlap = place.overlap(at->shape, !found_.angles.empty());
      if (!(overlap > 0)) continue;
      const double cost = 1 - overlap * (round.fuses_score ? found_.scores[*at->detection] : 1);
      if (cost < round.highest_cost)
        pairings.push_back({static_cast<int>(at - all.begin()), round.highest_cost - cost});
    }
    if (pairings.size() <= most_pairings) return pairings;
    std::ranges::stable_sort(pairings, std::greater<>(), &Pairing::gain);
    return {pairings.begin(), pairings.begin() + most_pairings};
  }

  const Instances& found_;
  std::vector<Track>& tracks_;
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
    if (track.frames_lost > 0) track.filter.hold_size();
    track.filter.predict();
    track.detection = -1;
  }
  FrameMatching frame(found, tracks_, settings_);
  const bool fuses = settings_.fuses_score;
  frame.match(frame.confident, {true, settings_.highest_cost, fuses});
  frame.match(frame.doubtful, {true, highest_doubtful_cost, false});
  frame.match(frame.confident, {true, settings_.highest_cost, fuses, widened_scale});
  frame.match(frame.confident, {false, highest_confirming_cost, fuses});

  std::vector<int64_t> ids(found.size());
  for (Track& track : tracks_) {
    track.frames_lost = track.detection < 0 ? track.frames_lost + 1 : 0;
    if (track.detection < 0) continue;
    track.filter.correct(frame.box(track.detection));
    if (track.id == 0) track.id = ++last_id_;
    ids[track.detection] = track.id;
  }
  std::erase_if(
      tracks_, [&](const Track& track) { return track.frames_lost > (track.id > 0 ? settings_.buffer : 0); });

  for (const int i : frame.confident) {
    if (found.scores[i] < static_cast<float>(settings_.new_track_score)) continue;
    if (is_first_frame_) ids[i] = ++last_id_;
    tracks_.push_back({BoxFilter(frame.box(i)), ids[i]});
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
