// Dropped boxes still suppress others, so a plain loop would compare all pairs of up to 30,000 candidates.
// Instead each box is compared only with the better ones whose centres are near its own.
#include "tasks/obb/rotated_nms.h"

#include <algorithm>
#include <bit>

#include "ops/detection/prob_iou.h"

namespace yoke {
namespace {

Gaussian<double> gaussian_of(const RotatedBox& box) {
  return Gaussian<double>({{box.x, box.y, box.width, box.height}, Rotation<double>::by(box.angle)});
}

/// Tells which boxes cannot overlap above a threshold. The Bhattacharyya distance of two Gaussians is at
/// least that of their projections on an axis, which is `d^2 / (4 (a + b)) + ln((a + b) / (2 sqrt(a b))) / 2`
/// for variances a and b and means d apart.
class OverlapLimits {
 public:
  explicit OverlapLimits(double threshold)
      // The margin covers the epsilons in ProbIoU. The cap keeps a threshold of 0 finite.
      : distance_(std::min(1e-3 - std::log1p(-(1 - threshold) * (1 - threshold)), 100.0)) {
    // The second term alone bounds the ratio of the two deviations.
    const double mean = std::exp(2 * distance_);
    const double ratio = mean + std::sqrt(mean * mean - 1);
    reach_ = std::sqrt(4 * distance_ * (1 + ratio * ratio));
  }

  /// How far along an axis the centre of a box can be from that of one with this variance.
  double reach(double variance) const { return reach_ * std::sqrt(variance); }
  bool are_apart(const Gaussian<double>& a, const Gaussian<double>& b) const {
    return (a.x - b.x) * (a.x - b.x) > 4 * distance_ * (a.xx + b.xx) ||
           (a.y - b.y) * (a.y - b.y) > 4 * distance_ * (a.yy + b.yy);
  }

 private:
  double distance_, reach_;
};

/// The boxes that have been seen so far, hashed by their class and by the square that holds their centre.
class BetterBoxes {
 public:
  struct Entry {
    Gaussian<double> shape;
    /// Only boxes of one group suppress each other.
    int group;
    /// The one that was added to the same bucket before it, or -1.
    int earlier = -1;
  };

  /// `all` are in order of falling score.
  BetterBoxes(std::vector<Entry> all, double threshold)
      : entries_(std::move(all)),
        threshold_(threshold),
        limits_(threshold),
        latest_(std::bit_ceil(2 * entries_.size()), -1) {
    std::vector<double> variances(entries_.size());
    std::ranges::transform(entries_, variances.begin(), [](const Entry& one) { return one.shape.spread; });
    const auto median = variances.begin() + std::ssize(variances) / 2;
    std::ranges::nth_element(variances, median);
    square_side_ = std::max(limits_.reach(*median), 1.0);
  }

  /// Whether the next box is free of all before it. Either way it joins them.
  bool add_next() {
    Entry& box = entries_[seen_];
    const bool is_free = !is_suppressed(box);
    box.earlier = std::exchange(bucket(box.group, square_of(box.shape.x), square_of(box.shape.y)), seen_++);
    return is_free;
  }

 private:
  int64_t square_of(double coordinate) const {
    return static_cast<int64_t>(std::clamp(std::floor(coordinate / square_side_), -1e8, 1e8));
  }
  int& bucket(int group, int64_t column, int64_t row) {
    const auto key = static_cast<uint64_t>(group * int64_t{1000003} + row * 4099 + column);
    return latest_[(key * 0x9E3779B97F4A7C15 >> 32) & (latest_.size() - 1)];
  }

  bool is_suppressed(const Entry& box) {
    const Gaussian<double>& shape = box.shape;
    const auto suppresses = [&](const Entry& other) {
      return other.group == box.group && !limits_.are_apart(shape, other.shape) &&
             prob_iou(other.shape, shape) > threshold_;
    };
    const auto any_in = [&](int64_t column, int64_t row) {
      int other = bucket(box.group, column, row);
      while (other >= 0 && !suppresses(entries_[other])) other = entries_[other].earlier;
      return other >= 0;
    };
    // Most candidates repeat a box in their own square.
    const int64_t own_column = square_of(shape.x);
    const int64_t own_row = square_of(shape.y);
    if (any_in(own_column, own_row)) return true;

    const int64_t left = square_of(shape.x - limits_.reach(shape.xx));
    const int64_t right = square_of(shape.x + limits_.reach(shape.xx));
    const int64_t top = square_of(shape.y - limits_.reach(shape.yy));
    const int64_t bottom = square_of(shape.y + limits_.reach(shape.yy));
    if ((right - left + 1) * (bottom - top + 1) > seen_)
      return std::any_of(entries_.begin(), entries_.begin() + seen_, suppresses);
    for (int64_t row = top; row <= bottom; ++row) {
      for (int64_t column = left; column <= right; ++column) {
        if ((row != own_row || column != own_column) && any_in(column, row)) return true;
      }
    }
    return false;
  }

  std::vector<Entry> entries_;
  int seen_ = 0;
  double threshold_;
  OverlapLimits limits_;
  double square_side_;
  /// For each bucket, the last box that was added to it, or -1.
  std::vector<int> latest_;
};

}  // namespace

double rotated_overlap(const RotatedBox& a, const RotatedBox& b) {
  return prob_iou(gaussian_of(a), gaussian_of(b));
}

std::vector<Detection> suppress_rotated(const Candidates& candidates, const NmsSettings& settings) {
  std::vector<Detection> ranked = candidates.ranked(settings);
  // A network that has overflowed predicts boxes that have no place.
  std::erase_if(ranked, [&](const Detection& one) {
    return !std::isfinite(one.box.area() + candidates.extras(one)[0]);
  });
  if (ranked.empty() || candidates.is_nms_free()) {
    ranked.resize(std::min<size_t>(ranked.size(), settings.max_detections));
    return ranked;
  }
  std::vector<BetterBoxes::Entry> entries;
  entries.reserve(ranked.size());
  for (const Detection& one : ranked) {
    const FloatBox& box = one.box;
    entries.push_back(
        {gaussian_of({box.centre_x(), box.centre_y(), box.width(), box.height(), candidates.extras(one)[0]}),
         settings.agnostic ? 0 : one.class_id});
  }
  BetterBoxes better(std::move(entries), settings.iou);
  std::vector<Detection> kept;
  for (size_t i = 0; i < ranked.size() && std::ssize(kept) < settings.max_detections; ++i) {
    if (better.add_next()) kept.push_back(ranked[i]);
  }
  return kept;
}

}  // namespace yoke
