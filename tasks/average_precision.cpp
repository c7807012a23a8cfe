#include "tasks/average_precision.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace yoke {
namespace {

/// The similarity thresholds are 0.5, 0.55, ... 0.95.
constexpr int thresholds = 10;
constexpr int confidence_steps = 1000;
constexpr size_t most_curves = 100;
using Curve = std::vector<double>;

/// Linear interpolation over ascending `xs`. Where several are equal, the last one counts.
double interpolate(double x, const Curve& xs, const Curve& ys, double before_first) {
  const size_t above = std::ranges::upper_bound(xs, x) - xs.begin();
  if (above == 0) return before_first;
  if (above == xs.size()) return ys.back();
  return std::lerp(ys[above - 1], ys[above], (x - xs[above - 1]) / (xs[above] - xs[above - 1]));
}

/// The precision and the recall of one class after each of its predictions, best first.
struct PrecisionRecall {
  Curve recall, precision;
  /// The scores are negated so that they ascend, as interpolation needs.
  Curve negated_scores;

  PrecisionRecall(std::span<const AveragePrecision::Outcome> outcomes, int64_t objects, int threshold) {
    for (Curve* curve : {&recall, &precision, &negated_scores}) curve->reserve(outcomes.size() + 2);
    double found = 0;
    for (const AveragePrecision::Outcome& outcome : outcomes) {
      if (((outcome.ignored >> threshold) & 1) != 0) continue;
      negated_scores.push_back(-outcome.score);
      found += (outcome.correct >> threshold) & 1;
      recall.push_back(found / static_cast<double>(objects));
      precision.push_back(found / static_cast<double>(recall.size()));
    }
  }

  /// At a confidence threshold of step / (confidence_steps - 1).
  double precision_at(int step) const { return at(step, precision, 1); }
  double recall_at(int step) const { return at(step, recall, 0); }

 private:
  double at(int step, const Curve& values, double above_all) const {
    return values.empty() ? 0
                          : interpolate(-step / (confidence_steps - 1.0), negated_scores, values, above_all);
  }
};

/// The precision's upper envelope at 101 recalls.
Curves::Values envelope(PrecisionRecall curve, const ScoreRules& rules) {
  Curves::Values heights{};
  if (curve.recall.empty()) return heights;
  curve.recall.insert(curve.recall.begin(), 0);
  curve.recall.push_back(rules.precision_tail ? curve.recall.back() + *rules.precision_tail : 1);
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

/// The integral from 0 to 1, by the trapezoid rule.
double area_under(const Curves::Values& heights) {
  double area = 0;
  for (int step = 0; step < Curves::points; ++step) area += heights[step] * (step % 100 == 0 ? 0.005 : 0.01);
  return area;
}

double f1_of(double precision, double recall) {
  return 2 * precision * recall / (precision + recall + 1e-16);
}

Curves curves_of(int class_id, const PrecisionRecall& curve, const ScoreRules& rules) {
  Curves curves{.class_id = class_id, .precision_by_recall = envelope(curve, rules)};
  for (int i = 0; i < Curves::points; ++i) {
    const int step = i * (confidence_steps - 1) / (Curves::points - 1);
    curves.precision_by_confidence.at(i) = curve.precision_at(step);
    curves.recall_by_confidence.at(i) = curve.recall_at(step);
    curves.f1_by_confidence.at(i) = f1_of(curve.precision_at(step), curve.recall_at(step));
  }
  return curves;
}

void add_weighted(const Curves& curves, double weight, Curves& mean) {
  for (const auto values : {&Curves::precision_by_confidence, &Curves::recall_by_confidence,
                            &Curves::f1_by_confidence, &Curves::precision_by_recall}) {
    for (int i = 0; i < Curves::points; ++i) (mean.*values).at(i) += weight * (curves.*values).at(i);
  }
}

/// The step of confidence with the best F1, which the rules may smooth over a tenth of the range.
int best_step(const Curve& f1, const ScoreRules& rules) {
  const int reach = rules.smooths_f1 ? confidence_steps / 20 : 0;
  Curve padded(reach, f1.front());
  padded.insert(padded.end(), f1.begin(), f1.end());
  padded.insert(padded.end(), reach, f1.back());
  // Each class has a curve to smooth. With the loops in this order, the inner one is vectorised.
  Curve smooth(confidence_steps);
  for (int offset = 0; offset <= 2 * reach; ++offset) {
    for (int step = 0; step < confidence_steps; ++step) smooth[step] += padded[step + offset];
  }
  return static_cast<int>(std::ranges::max_element(smooth) - smooth.begin());
}

void note_best_f1(const Curve& f1, int step, Score& score) {
  score.best_confidence = step / (confidence_steps - 1.0);
  score.best_f1 = f1[step];
}

/// A bit for each threshold that the similarity reaches.
uint16_t thresholds_reached(float similarity) {
  uint16_t reached = 0;
  for (int k = 0; k < thresholds && similarity >= static_cast<float>(0.5 + 0.05 * k); ++k) reached |= 1U << k;
  return reached;
}

}  // namespace

// `Matching` describes the rules. Each mask has a bit for every threshold, so all ten are matched at once.
std::vector<AveragePrecision::Outcome> AveragePrecision::outcomes_of(const Instances& predictions,
                                                                     const Instances& ground_truth) const {
  constexpr uint16_t every_threshold = (1U << thresholds) - 1;
  std::vector<Outcome> outcomes(predictions.size());
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i].score = predictions.scores[i];
  std::vector<Pair> pairs = pairs_of_(predictions, ground_truth);
  std::ranges::sort(pairs, {}, [&](const Pair& pair) {
    const bool is_last_choice =
        rules_.matching == Matching::closest_free && ground_truth.is_difficult(pair.object);
    return std::tuple(pair.predicted, is_last_choice, -pair.similarity, pair.object);
  });
  const bool claims_all = rules_.matching == Matching::first_claim;
  std::vector<uint16_t> taken(ground_truth.size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto [predicted, object, similarity] = pairs[i];
    const bool is_closest = i == 0 || pairs[i - 1].predicted != predicted;
    if (!is_closest && rules_.matching != Matching::closest_free) continue;
    Outcome& outcome = outcomes[predicted];
    // YOLOv7's thresholds must be exceeded, and the others only reached.
    const uint16_t reached = thresholds_reached(claims_all ? std::nextafter(similarity, 0.0F) : similarity);
    const uint16_t won = reached & ~taken[object] & ~outcome.correct & ~outcome.ignored;
    if (ground_truth.is_difficult(object)) {
      outcome.ignored |= won;
    } else if (won != 0) {
      outcome.correct |= won;
      taken[object] |= claims_all ? every_threshold : won;
    }
  }
  for (size_t i = 0; i < outcomes.size() && !ground_truth.unlabelled.empty(); ++i) {
    if (is_excused(ground_truth, predictions, i))
      outcomes[i].ignored = every_threshold & ~outcomes[i].correct;
  }
  return outcomes;
}

void AveragePrecision::update(const Instances& predictions, const Instances& ground_truth) {
  for (size_t i = 0; i < ground_truth.size(); ++i) {
    if (!ground_truth.is_difficult(i)) ++objects_.at(ground_truth.classes[i]);
  }
  const std::vector<Outcome> outcomes = outcomes_of(predictions, ground_truth);
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes_.at(predictions.classes[i]).push_back(outcomes[i]);
}

// For each class: its number of objects, its number of outcomes, and then each outcome's score and masks.
std::vector<double> AveragePrecision::state() const {
  std::vector<double> state;
  for (size_t id = 0; id < outcomes_.size(); ++id) {
    state.push_back(static_cast<double>(objects_[id]));
    state.push_back(static_cast<double>(outcomes_[id].size()));
    for (const Outcome& outcome : outcomes_[id]) {
      state.push_back(outcome.score);
      state.push_back(outcome.correct + (outcome.ignored << thresholds));
    }
  }
  return state;
}

void AveragePrecision::merge(std::span<const double> state) {
  auto next = state.begin();
  for (size_t id = 0; id < outcomes_.size(); ++id) {
    objects_[id] += static_cast<int64_t>(*next++);
    for (auto left = static_cast<int64_t>(*next++); left > 0; --left) {
      const auto score = static_cast<float>(*next++);
      const auto masks = static_cast<unsigned>(*next++);
      outcomes_[id].push_back({.score = score,
                               .correct = static_cast<uint16_t>(masks % (1U << thresholds)),
                               .ignored = static_cast<uint16_t>(masks >> thresholds)});
    }
  }
}

// A vector may have twice the room that it uses. The curves of one class at a time take six doubles for each
// prediction, which is also room for the ranks' states, since those are gone by then.
size_t AveragePrecision::memory_needed(size_t images, int max_detections) const {
  const size_t per_class = sizeof(std::vector<Outcome>) + sizeof(int64_t) + sizeof(Score);
  const size_t per_prediction = 2 * sizeof(Outcome) + 6 * sizeof(double);
  return outcomes_.size() * per_class + most_curves * sizeof(Curves) +
         images * max_detections * per_prediction;
}

Metrics AveragePrecision::by_class() {
  Metrics metrics{.classes = std::vector<Score>(objects_.size())};
  std::vector<int> present;
  for (int id = 0; id < std::ssize(objects_); ++id) {
    if (objects_[id] > 0) present.push_back(id);
  }
  const auto count = static_cast<double>(present.size());
  Curve f1(confidence_steps);
  for (const int id : present) {
    std::ranges::stable_sort(outcomes_[id], std::greater<>(), &Outcome::score);
    Score& score = metrics.classes[id];
    score.boxes = objects_[id];
    for (int threshold = 0; threshold < thresholds; ++threshold) {
      score.aps[threshold] = area_under(envelope({outcomes_[id], objects_[id], threshold}, rules_));
      score.ap += score.aps[threshold] / thresholds;
      metrics.overall.aps[threshold] += score.aps[threshold] / count;
    }
    const PrecisionRecall curve(outcomes_[id], objects_[id], 0);
    Curve own_f1(confidence_steps);
    for (int step = 0; step < confidence_steps; ++step) {
      own_f1[step] = f1_of(curve.precision_at(step), curve.recall_at(step));
      f1[step] += own_f1[step] / count;
    }
    note_best_f1(own_f1, best_step(own_f1, rules_), score);
    const Curves curves = curves_of(id, curve, rules_);
    score.ap50 = area_under(curves.precision_by_recall);
    add_weighted(curves, 1 / count, metrics.mean_curves);
    if (metrics.curves.size() < most_curves) metrics.curves.push_back(curves);
  }
  const int step = best_step(f1, rules_);
  note_best_f1(f1, step, metrics.overall);
  metrics.confidence = metrics.overall.best_confidence;
  for (const int id : present) {
    Score& score = metrics.classes[id];
    const PrecisionRecall curve(outcomes_[id], objects_[id], 0);
    score.precision = curve.precision_at(step);
    score.recall = curve.recall_at(step);
    metrics.overall.precision += score.precision / count;
    metrics.overall.recall += score.recall / count;
    metrics.overall.ap50 += score.ap50 / count;
    metrics.overall.ap += score.ap / count;
    metrics.overall.boxes += score.boxes;
  }
  return metrics;
}

void AveragePrecision::compute(Metrics& result) {
  Metrics own = by_class();
  const Score mean = own.overall;
  const bool is_first = result.classes.empty();
  if (is_first) {
    own.values = std::move(result.values);
    result = std::move(own);
  } else {
    own.group = group_;
    result.others.push_back(std::move(own));
  }
  const std::string prefix = group_.empty() ? "" : group_ + "_";
  const std::string word = group_.empty() ? "" : group_ + " ";
  const auto add = [&](const char* name, double value, double fitness_weight, const char* label,
                       const char* column, const char* chart) {
    result.values.push_back(
        {prefix + name, value, fitness_weight, word + label, "metrics/" + prefix + column, chart, group_});
  };
  add("precision", mean.precision, 0, "P", "precision", "At the best F1");
  add("recall", mean.recall, 0, "R", "recall", "At the best F1");
  add("map50", mean.ap50, rules_.map50_weight, "mAP50", "mAP_0.5", "mAP");
  add("map", mean.ap, 1 - rules_.map50_weight, "mAP50-95", "mAP_0.5:0.95", "mAP");
}

}  // namespace yoke
