#pragma once

#include "tasks/metric.h"
#include "tools/yoke/flags.h"

namespace yoke {

/// The part of a JSON result that holds a group's scores, such as "pose". Those of no group lie at the top.
inline Json& group_entry(Json& result, const std::string& group) {
  return group.empty() ? result : result[group];
}

inline void add_scores(Json& result, const MetricValues& scores) {
  for (const MetricValue& score : scores)
    group_entry(result, score.group)[score.name.substr(score.group.empty() ? 0 : score.group.size() + 1)] =
        score.value;
}

}  // namespace yoke
