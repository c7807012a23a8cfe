// All that `yoke val` does once its flags are parsed.
//
//   ScoringOptions options{.predictor = {.weights = {"best.safetensors"}}, .data = "data.yaml"};
//   const double map = run_validation(options, session).metrics.values.value_of("map");
#pragma once

#include <array>

#include "engine/session.h"
#include "infer/scoring.h"

namespace yoke {

/// Scores the weights, writes the report if the options have a project, and logs the scores.
ScoringSummary run_validation(const ScoringOptions& options, Session& session);

enum class Comparison {
  /// At `detect`'s thresholds, so that the times are those of detection.
  speed,
  /// At every 128 pixels from 256 to the options' size, or to 1536.
  study
};

struct ComparedWeights {
  fs::path weights;
  ScoringSummary summary;
};

/// Scores each of the options' weights by itself, and logs a table. It writes no files.
std::vector<ComparedWeights> compare_weights(const ScoringOptions& options, Comparison comparison,
                                             Session& session);

/// Of reading, the network, NMS and scoring together.
double milliseconds_per_image(const ScoringSummary& summary);
/// A class's scores under their keys in --json.
std::array<std::pair<const char*, double>, 4> named_scores(const Score& score, const Metrics& metrics);

}  // namespace yoke
