// The columns of the table of classes, which the log, --json, per_class.csv and the report all show.
#pragma once

#include <array>

#include "tasks/metric.h"

namespace yoke {

struct ClassColumn {
  /// Its name in --json, in the log and the report, and in per_class.csv.
  const char *key, *heading, *csv;
  double Score::*value;
};

struct ClassColumns {
  /// What `Score::boxes` counts.
  const char* unit;
  std::array<ClassColumn, 4> scores;
};

inline ClassColumns class_columns(const Metrics& metrics) {
  const ClassColumn precision{"precision", "precision", "precision", &Score::precision};
  const ClassColumn recall{"recall", "recall", "recall", &Score::recall};
  if (!metrics.counts_images) {
    return {"boxes",
            {precision,
             recall,
             {"map50", "mAP50", "mAP_0.5", &Score::ap50},
             {"map", "mAP50-95", "mAP_0.5:0.95", &Score::ap}}};
  }
  return {
      "images",
      {precision, recall, {"top1", "top-1", "top1", &Score::ap}, {"top5", "top-5", "top5", &Score::ap50}}};
}

}  // namespace yoke
