#include "tasks/detect/metrics.h"

#include <algorithm>
#include <cmath>

#include "train/distributed/packing.h"

namespace yoke {
namespace {

constexpr int thresholds = 10;
constexpr int confidence_steps = 1000;
constexpr size_t most_curves = 100;
using Curve = std::vector<double>;

/// Linear interpolation over ascending `xs`; of equal ones the last counts.
double interpolate(double x, const Curve& xs, const Curve& ys, double before_first) {
  const size_t above = std::ranges::upper_bound(xs, x) - xs.begin();
  if (above == 0) return before_first;
  if (above == xs.size()) return ys.back();
  return std::lerp(ys[above - 1], ys[above], (x - xs[above - 1]) / (xs[above] - xs[above - 1]));
}

struct Tradeoff {
  Curve recall, precision, falling_scores;

  /// After each detection, best first.
  Tradeoff(std::span<const DetectionMetric::Outcome> outcomes, int64_t boxes, int threshold) {
    for (Curve* curve : {&recall, &precision, &falling_scores}) curve->reserve(outcomes.size() + 2);
    double found = 0;
    for (const DetectionMetric::Outcome& outcome : outcomes) {
      if (((outcome.ignored >> threshold) & 1) != 0) continue;
      falling_scores.push_back(-outcome.score);
      found += (outcome.correct >> threshold) & 1;
      recall.push_back(found / static_cast<double>(boxes));
      precision.push_back(found / static_cast<double>(recall.size()));
    }
  }

  /// These take a step of confidence.
  double precision_at(int step) const { return at(step, precision, 1); }
  double recall_at(int step) const { return at(step, recall, 0); }

 private:
  double at(int step, const Curve& values, double above_all) const {
    return values.empty() ? 0
                          : interpolate(-step / (confidence_steps - 1.0), falling_scores, values, above_all);
  }
};

/// The precision's upper envelope at 101 recalls.
Curves::Values envelope(Tradeoff curve) {
  Curves::Values heights{};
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
double area_under(const Curves::Values& heights) {
  double area = 0;
  for (int step = 0; step < Curves::points; ++step) area += heights[step] * (step % 100 == 0 ? 0.005 : 0.01);
  return area;
}

double f1_of(double precision, double recall) {
  return 2 * precision * recall / (precision + recall + 1e-16);
}

Curves curves_of(int class_id, const Tradeoff& tradeoff) {
  Curves curves{.class_id = class_id, .precision_by_recall = envelope(tradeoff)};
  for (int i = 0; i < Curves::points; ++i) {
    const int step = i * (confidence_steps - 1) / (Curves::points - 1);
    curves.precision_by_confidence.at(i) = tradeoff.precision_at(step);
    curves.recall_by_confidence.at(i) = tradeoff.recall_at(step);
    curves.f1_by_confidence.at(i) = f1_of(tradeoff.precision_at(step), tradeoff.recall_at(step));
  }
  return curves;
}

void add_share(const Curves& curves, double share, Curves& mean) {
  for (const auto values : {&Curves::precision_by_confidence, &Curves::recall_by_confidence,
                            &Curves::f1_by_confidence, &Curves::precision_by_recall}) {
    for (int i = 0; i < Curves::points; ++i) (mean.*values).at(i) += share * (curves.*values).at(i);
  }
}

/// The step of confidence with the best F1, smoothed over a tenth of the range.
int best_step(const Curve& f1) {
  constexpr int reach = confidence_steps / 20;
  Curve smooth(confidence_steps);
  for (int step = 0; step < confidence_steps; ++step) {
    for (int near = step - reach; near <= step + reach; ++near) {
      smooth[step] += f1[std::clamp(near, 0, confidence_steps - 1)];
    }
  }
  return static_cast<int>(std::ranges::max_element(smooth) - smooth.begin());
}

/// Each detection can only be of the truth of its class that it overlaps most.
std::vector<DetectionMetric::Outcome> outcomes_of(std::span<const Detection> detections,
                                                  std::span<const GroundTruth> ground_truths) {
  std::vector<DetectionMetric::Outcome> outcomes;
  std::vector<uint16_t> taken(ground_truths.size());
  for (const Detection& detection : detections) {
    size_t nearest = 0;
    float best = 0;
    for (size_t i = 0; i < ground_truths.size(); ++i) {
      const float overlap =
          ground_truths[i].class_id == detection.class_id ? iou(ground_truths[i].box, detection.box) : 0;
      if (overlap > best) nearest = i;
      best = std::max(best, overlap);
    }
    uint16_t passed = 0;
    for (int k = 0; k < thresholds && best >= static_cast<float>(0.5 + 0.05 * k); ++k) passed |= 1U << k;
    DetectionMetric::Outcome& outcome =
        outcomes.emplace_back(DetectionMetric::Outcome{detection.score, 0, 0});
    if (passed == 0) continue;
    if (ground_truths[nearest].is_difficult) {
      outcome.ignored = passed;
    } else {
      outcome.correct = passed & ~taken[nearest];
      taken[nearest] |= passed;
    }
  }
  return outcomes;
}

}  // namespace

std::vector<uint16_t> match_detections(std::span<const Detection> detections,
                                       std::span<const GroundTruth> ground_truths) {
  std::vector<uint16_t> correct;
  for (const DetectionMetric::Outcome& outcome : outcomes_of(detections, ground_truths))
    correct.push_back(outcome.correct);
  return correct;
}

// A vector may have twice the room that it uses. At the end, one class at a time is sorted and has its
// curves.
size_t DetectionMetric::memory_needed(int classes, size_t images, int max_detections) {
  const size_t per_class = sizeof(std::vector<Outcome>) + sizeof(int64_t) + sizeof(Score);
  const size_t per_detection = 2 * sizeof(Outcome) + 6 * sizeof(double);
  return classes * per_class + most_curves * sizeof(Curves) + images * max_detections * per_detection;
}

void DetectionMetric::add_image(std::span<const Detection> detections,
                                std::span<const GroundTruth> ground_truths) {
  ++images_;
  for (const GroundTruth& truth : ground_truths) boxes_.at(truth.class_id) += truth.is_difficult ? 0 : 1;
  const std::vector<Outcome> outcomes = outcomes_of(detections, ground_truths);
  for (size_t i = 0; i < detections.size(); ++i) outcomes_.at(detections[i].class_id).push_back(outcomes[i]);
}

std::string DetectionMetric::to_bytes() const {
  Packer packer;
  packer.put(images_).put(boxes_);
  for (const std::vector<Outcome>& outcomes : outcomes_) packer.put(outcomes);
  return packer.bytes;
}

void DetectionMetric::merge(std::string_view bytes) {
  Unpacker unpacker{bytes};
  images_ += unpacker.take<int64_t>();
  std::ranges::transform(boxes_, unpacker.take_list<int64_t>(), boxes_.begin(), std::plus<>());
  for (std::vector<Outcome>& outcomes : outcomes_)
    std::ranges::copy(unpacker.take_list<Outcome>(), std::back_inserter(outcomes));
}

Metrics DetectionMetric::finish() {
  Metrics metrics{images_, {}, std::vector<Score>(boxes_.size())};
  std::vector<int> present;
  for (int id = 0; id < std::ssize(boxes_); ++id) {
    if (boxes_[id] > 0) present.push_back(id);
  }
  const auto count = static_cast<double>(present.size());
  Curve f1(confidence_steps);
  for (const int id : present) {
    std::ranges::stable_sort(outcomes_[id], std::greater<>(), &Outcome::score);
    Score& score = metrics.classes[id];
    score.boxes = boxes_[id];
    for (int threshold = 0; threshold < thresholds; ++threshold) {
      score.ap += area_under(envelope({outcomes_[id], boxes_[id], threshold})) / thresholds;
    }
    const Tradeoff tradeoff(outcomes_[id], boxes_[id], 0);
    for (int step = 0; step < confidence_steps; ++step)
      f1[step] += f1_of(tradeoff.precision_at(step), tradeoff.recall_at(step));
    const Curves curves = curves_of(id, tradeoff);
    score.ap50 = area_under(curves.precision_by_recall);
    add_share(curves, 1 / count, metrics.mean_curves);
    if (metrics.curves.size() < most_curves) metrics.curves.push_back(curves);
  }
  const int step = best_step(f1);
  metrics.confidence = step / (confidence_steps - 1.0);
  for (const int id : present) {
    Score& score = metrics.classes[id];
    const Tradeoff tradeoff(outcomes_[id], boxes_[id], 0);
    score.precision = tradeoff.precision_at(step);
    score.recall = tradeoff.recall_at(step);
    metrics.overall.precision += score.precision / count;
    metrics.overall.recall += score.recall / count;
    metrics.overall.ap50 += score.ap50 / count;
    metrics.overall.ap += score.ap / count;
    metrics.overall.boxes += score.boxes;
  }
  return metrics;
}

}  // namespace yoke
