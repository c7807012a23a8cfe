// All the scores of a split, as JSON for programs:
//
//   task, names, images, fitness
//   values      the task's scores, each with its `name` in --json, its `group` and its `value`
//   groups      for each average precision, under "box" or its group: the `classes` that have labels, and for
//               each of those its `labels`, `precision`, `recall` and `aps` at the ten thresholds
//   confusion   triples of a predicted class, a true class and a count; -1 is the background
//   save_dir    empty if nothing was written
//   seconds     in all, and `network_seconds` of that in the network; both are 0 after training
#pragma once

#include "api/json_report.h"
#include "infer/scoring.h"

namespace yoke {

JsonReport score_json(const ScoringSummary& summary);
/// The `values` of that.
JsonReport values_json(const MetricValues& values);
/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string json_line(const JsonReport& json);
/// A path must come back whole, so one that is not UTF-8 becomes a list of its bytes.
JsonReport path_json(const fs::path& path);

}  // namespace yoke
