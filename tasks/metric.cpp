#include "tasks/metric.h"

#include <algorithm>

#include "engine/error.h"

namespace yoke {

double MetricValues::fitness() const {
  double sum = 0;
  for (const MetricValue& one : *this) {
    // A value that does not count must not spoil the sum by being NaN.
    if (one.fitness_weight != 0) sum += one.fitness_weight * one.value;
  }
  return sum;
}

double MetricValues::value_of(std::string_view name) const {
  const auto found = std::ranges::find(*this, name, &MetricValue::name);
  require(found != end(), "there is no metric named '{}'", name);
  return found->value;
}

std::vector<double> Metrics::class_aps() const {
  std::vector<double> aps;
  aps.reserve(classes.size());
  for (const Score& score : classes) aps.push_back(score.boxes > 0 ? score.ap : overall.ap);
  return aps;
}

MetricList following(const ScoreRules& rules, MetricList metrics) {
  for (const auto& metric : metrics) metric->follow(rules);
  return metrics;
}

Metrics compute_metrics(const MetricList& metrics) {
  Metrics result;
  for (const auto& metric : metrics) metric->compute(result);
  for (const MetricValue& one : result.values) {
    require(std::ranges::count(result.values, one.name, &MetricValue::name) == 1,
            "the task has two metrics named '{}'", one.name);
  }
  return result;
}

void MeanMetric::update(const Instances& predictions, const Instances& ground_truth) {
  sum_ += measure_(predictions, ground_truth);
  images_ += 1;
}

void MeanMetric::merge(std::span<const double> state) {
  sum_ += state[0];
  images_ += state[1];
}

void MeanMetric::compute(Metrics& result) {
  result.values.push_back({name_, sum_ / std::max(images_, 1.0), fitness_weight_});
}

}  // namespace yoke
