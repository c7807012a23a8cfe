// The figures of a run.
#pragma once

#include "graph/head.h"
#include "report/figure.h"
#include "tasks/detect/review.h"
#include "train/history.h"

namespace yoke {

struct Plan;

/// The losses, scores and learning rate by epoch, in figures of one size. Only the names of `scores` are
/// used.
std::vector<Figure> history_charts(const History& results, const std::vector<LossTerm>& terms,
                                   const MetricValues& scores);

/// The fitness of each generation of a search, and the best so far.
Figure evolution_chart(const std::vector<MetricValues>& generations);

/// Precision by recall, and F1, precision and recall by confidence, each beside the stem of its file's name.
std::vector<std::pair<std::string, Figure>> curve_charts(const Metrics& metrics,
                                                         const std::vector<std::string>& names);

/// Each column is a true class, shaded by the fraction of it that each prediction got.
Figure confusion_chart(const Review& review, const std::vector<std::string>& names);

/// The boxes of each class, and where and how large they are, in figures of one size.
std::vector<Figure> label_charts(const ResultFormat& format, const Split& examples,
                                 const std::vector<std::string>& names);

/// Every buffer of a plan, by its steps across and its offset up.
Figure arena_chart(const Plan& plan, const std::string& title);

}  // namespace yoke
