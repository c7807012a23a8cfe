// A task's scores in a few words, for the log and the reports.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tasks/metric.h"

namespace yoke {

/// The score that weighs most in the fitness.
inline const MetricValue& leading_score(const MetricValues& scores) {
  return *std::ranges::max_element(scores, {},
                                   [](const MetricValue& one) { return std::abs(one.fitness_weight); });
}

/// In their own order, except that those which count in the fitness come first.
inline MetricValues main_scores_first(MetricValues scores) {
  std::ranges::stable_partition(scores, [](const MetricValue& score) { return score.fitness_weight != 0; });
  return scores;
}

/// The score's label, unless that is only an initial, as the log's P for precision is.
inline const std::string& spelled_out_label(const MetricValue& score) {
  return score.label.size() > 1 ? score.label : score.name;
}

/// The scores that make up the fitness, such as "mAP50 0.912, mAP50-95 0.640".
inline std::string describe_main_scores(const MetricValues& scores, int decimals) {
  std::string text;
  for (const MetricValue& score : scores) {
    if (score.fitness_weight == 0) continue;
    text += fmt::format("{}{} {:.{}f}", text.empty() ? "" : ", ", score.label, score.value, decimals);
  }
  return text;
}

}  // namespace yoke
