#include "train/score/metrics.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "train/ranks/packing.h"

namespace yoke {
namespace {

constexpr int thresholds = 10;
constexpr int confidence_steps = 1000;
using Curve = std::vector<double>;

/// Linear interpolation over ascending `xs`; of equal ones the last counts.
double interpolate(double x, const Curve& xs, const Curve& ys, double before_first) {
  const size_t above = std::ranges::upper_bound(xs, x) - xs.begin();
  if (above == 0) return before_first;
  if (above == xs.size()) return ys.back();
  return std::lerp(ys[above - 1], ys[above], (x - xs[above - 1]) / (xs[above] - xs[above - 1]));
}

struct Tradeoff {
  Curve recall, precision;

  /// After each detection, best first.
  Tradeoff(std::span<const Scorer::Outcome> outcomes, int64_t boxes, int threshold) {
    double found = 0;
    for (const Scorer::Outcome& outcome : outcomes) {
      found += (outcome.correct >> threshold) & 1;
      recall.push_back(found / static_cast<double>(boxes));
      precision.push_back(found / static_cast<double>(recall.size()));
    }
  }
};

/// The precision's upper envelope at 101 recalls.
Curve envelope(Tradeoff curve) {
  Curve heights(Curves::points);
  if (curve.recall.empty()) return heights;
  curve.recall.insert(curve.recall.begin(), 0);
  curve.recall.push_back(1);
  curve.precision.insert(curve.precision.begin(), 1);
  curve.precision.push_back(0);
  for (size_t i = curve.precision.size() - 1; i-- > 0;) {
    curve.precision[i] = std::max(curve.precision[i], curve.precision[i + 1]);
  }
  for (int step = 0; step < Curves::points; ++step) {
    heights[step] = interpolate(step * 0.01, curve.recall, curve.precision, 1);
  }
  return heights;
}

/// By trapezoids.
double area_under(const Curve& heights) {
  double area = 0;
  for (int step = 0; step < Curves::points; ++step) area += heights[step] * (step % 100 == 0 ? 0.005 : 0.01);
  return area;
}

Curve thinned(const Curve& curve) {
  Curve points(Curves::points);
  for (size_t i = 0; i < points.size(); ++i) points[i] = curve[i * (curve.size() - 1) / (points.size() - 1)];
  return points;
}

/// Precision and recall at each step of confidence.
struct ByConfidence {
  Curve precision = Curve(confidence_steps), recall = Curve(confidence_steps);

  ByConfidence(std::span<const Scorer::Outcome> outcomes, int64_t boxes) {
    if (outcomes.empty()) return;
    const Tradeoff curve(outcomes, boxes, 0);
    Curve falling;
    for (const Scorer::Outcome& outcome : outcomes) falling.push_back(-outcome.score);
    for (int step = 0; step < confidence_steps; ++step) {
      const double confidence = step / (confidence_steps - 1.0);
      precision[step] = interpolate(-confidence, falling, curve.precision, 1);
      recall[step] = interpolate(-confidence, falling, curve.recall, 0);
    }
  }
};

/// The step of confidence with the best mean F1, smoothed over a tenth of the range.
int best_step(const std::vector<ByConfidence>& curves) {
  Curve f1(confidence_steps);
  for (const ByConfidence& curve : curves) {
    for (int step = 0; step < confidence_steps; ++step) {
      f1[step] += 2 * curve.precision[step] * curve.recall[step] /
                  (curve.precision[step] + curve.recall[step] + 1e-16);
    }
  }
  constexpr int reach = confidence_steps / 20;
  Curve smooth(confidence_steps);
  for (int step = 0; step < confidence_steps; ++step) {
    for (int near = step - reach; near <= step + reach; ++near) {
      smooth[step] += f1[std::clamp(near, 0, confidence_steps - 1)];
    }
  }
  return static_cast<int>(std::ranges::max_element(smooth) - smooth.begin());
}

}  // namespace

std::vector<uint16_t> match_detections(std::span<const Detection> detections, std::span<const Truth> truths) {
  std::vector<uint16_t> correct;
  std::vector<uint16_t> taken(truths.size());
  for (const Detection& detection : detections) {
    size_t nearest = 0;
    float best = 0;
    for (size_t i = 0; i < truths.size(); ++i) {
      const float overlap = truths[i].class_id == detection.class_id ? iou(truths[i].box, detection.box) : 0;
      if (overlap > best) nearest = i;
      best = std::max(best, overlap);
    }
    uint16_t passed = 0;
    for (int k = 0; k < thresholds && best >= static_cast<float>(0.5 + 0.05 * k); ++k) passed |= 1U << k;
    correct.push_back(passed == 0 ? 0 : passed & ~std::exchange(taken[nearest], taken[nearest] | passed));
  }
  return correct;
}

void Scorer::add_image(std::span<const Detection> detections, std::span<const Truth> truths) {
  ++images_;
  for (const Truth& truth : truths) ++boxes_.at(truth.class_id);
  const std::vector<uint16_t> correct = match_detections(detections, truths);
  for (size_t i = 0; i < detections.size(); ++i) {
    outcomes_.at(detections[i].class_id).push_back({detections[i].score, correct[i]});
  }
}

std::string Scorer::to_bytes() const {
  Packer packer;
  packer.put(images_).put(boxes_);
  for (const std::vector<Outcome>& outcomes : outcomes_) packer.put(outcomes);
  return packer.bytes;
}

void Scorer::merge(std::string_view bytes) {
  Unpacker unpacker{bytes};
  images_ += unpacker.take<int64_t>();
  std::ranges::transform(boxes_, unpacker.take_list<int64_t>(), boxes_.begin(), std::plus<>());
  for (std::vector<Outcome>& outcomes : outcomes_)
    std::ranges::copy(unpacker.take_list<Outcome>(), std::back_inserter(outcomes));
}

Metrics Scorer::finish() {
  Metrics metrics{images_, {}, std::vector<Score>(boxes_.size())};
  std::vector<ByConfidence> curves;
  std::vector<Score*> present;
  for (size_t id = 0; id < boxes_.size(); ++id) {
    if (boxes_[id] == 0) continue;
    std::ranges::stable_sort(outcomes_[id], std::greater<>(), &Outcome::score);
    Score& score = *present.emplace_back(&metrics.classes[id]);
    score.boxes = boxes_[id];
    const ByConfidence& curve = curves.emplace_back(outcomes_[id], boxes_[id]);
    metrics.curves.push_back({static_cast<int>(id), thinned(curve.precision), thinned(curve.recall),
                              envelope({outcomes_[id], boxes_[id], 0})});
    score.ap50 = area_under(metrics.curves.back().precision_by_recall);
    for (int threshold = 0; threshold < thresholds; ++threshold) {
      score.ap += area_under(envelope({outcomes_[id], boxes_[id], threshold})) / thresholds;
    }
  }
  const int step = best_step(curves);
  metrics.confidence = step / (confidence_steps - 1.0);
  const auto count = static_cast<double>(present.size());
  for (size_t i = 0; i < present.size(); ++i) {
    Score& score = *present[i];
    score.precision = curves[i].precision[step];
    score.recall = curves[i].recall[step];
    metrics.overall.precision += score.precision / count;
    metrics.overall.recall += score.recall / count;
    metrics.overall.ap50 += score.ap50 / count;
    metrics.overall.ap += score.ap / count;
    metrics.overall.boxes += score.boxes;
  }
  return metrics;
}

}  // namespace yoke
