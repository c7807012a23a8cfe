// All that `yoke audit` does once its flags are parsed.
//
//   AuditOptions options;
//   options.scoring.predictor.weights = {"best.safetensors"};
//   options.scoring.data = "data.yaml";
//   const AuditSummary summary = run_audit(options, session);
//   for (const Suspect& suspect : summary.suspects) use(summary.paths[suspect.example], suspect.kind);
#pragma once

#include "engine/session.h"
#include "infer/audit/suspect.h"
#include "infer/scoring.h"

namespace yoke {

struct AuditOptions {
  static constexpr int most_shown = 1000;

  /// With `skips_plots`, there is no page.
  ScoringOptions scoring = {
      .predictor = {}, .data = {}, .image_size = {}, .batch_size = {}, .location = {"runs/audit"}};
  /// Numbers or names. If there are any, a suspect's label or prediction must be of one of them.
  std::vector<std::string> classes = {};
  /// How many suspects the page has.
  int shown = 100;
  /// Whether to do without --augment, which is otherwise used wherever it works.
  bool skips_augment = false;
};

struct AuditSummary {
  ScoringSummary scoring;
  /// Of each example of the split, relative to the working folder if they lie within that.
  std::vector<fs::path> paths = {};
  /// The most likely first.
  std::vector<Suspect> suspects = {};
};

/// Ranks the likely errors in a split's labels, writes them out if the options have a project, and logs the
/// first few. It only reads the dataset.
AuditSummary run_audit(const AuditOptions& options, Session& session);

}  // namespace yoke
