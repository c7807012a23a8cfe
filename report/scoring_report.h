#pragma once

#include "infer/scoring.h"

namespace yoke {

/// For `score_weights`: per_class.csv and, unless the options skip the plots, report.html and the pictures.
ScoringReport scoring_report(const ScoringOptions& options);

}  // namespace yoke
