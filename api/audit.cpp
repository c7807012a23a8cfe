#include "api/audit.h"

#include <algorithm>

#include "api/precision.h"
#include "engine/io/log.h"
#include "infer/audit/label_audit.h"
#include "infer/class_names.h"
#include "report/audit_report.h"
#include "report/score_tables.h"

namespace yoke {
namespace {

constexpr size_t suspects_in_log = 10;

/// For each of the scored classes, whether the weights predict it.
std::vector<bool> predicted_classes(const ScoringStart& start, bool is_single_class) {
  if (is_single_class) return {true};
  std::vector<bool> is_known(start.names.size());
  const Predictor& predictor = start.predictor;
  for (const int id : ClassMatch::of_weights(predictor.names(), predictor.own_classes(), start.names).ids) {
    if (id >= 0) is_known[id] = true;
  }
  return is_known;
}

void require_labels_to_audit(const ScoringOptions& options, const Split& examples,
                             const std::vector<bool>& is_known) {
  const int64_t all = count_boxes(examples);
  int64_t known = 0;
  for (const Example& example : examples)
    known +=
        std::ranges::count_if(example.labels, [&](const Label& label) { return is_known[label.class_id]; });
  require(all > 0, "the {} split has no labels to audit; yoke detect --save-txt can propose some",
          options.split);
  require(known > 0, "{} has none of the classes that the {} split has labels of",
          options.predictor.weights[0].string(), options.split);
  if (known < all)
    say("Warning: {} of the {} labels are not audited, since the weights lack their classes.", all - known,
        all);
}

void say_suspects(const AuditReport& report, const Metrics& metrics) {
  constexpr double least_useful_score = 0.3;
  const double skill = metrics.counts_images ? metrics.overall.ap : metrics.overall.ap50;
  if (skill < least_useful_score) {
    say("Warning: the weights' {} on these labels is only {:.3f}, so many suspects will be their own "
        "mistakes.",
        metrics.counts_images ? "top-1 accuracy" : "mAP50", skill);
  }
  const size_t count = report.suspects.size();
  say("{} suspect{} in {} images{}.", count, count == 1 ? "" : "s", metrics.images,
      count > 0 && report.format.locates_objects() ? ": " + counted_kinds(report.suspects) : "");
  const fs::path here = fs::current_path();
  for (const Suspect& suspect : report.suspects.first(std::min(count, suspects_in_log))) {
    say("{:>6.2f}  {:<11}  {}: {}", suspect.score, name_of(suspect.kind),
        shown_path(report.examples[suspect.example].image, here), report.describe(suspect));
  }
}

}  // namespace

AuditSummary run_audit(const AuditOptions& options, Session& session) {
  const SessionScope scope(session.context());
  ScoringOptions scoring = options.scoring;
  scoring.predictor = with_checked_precision(scoring.predictor, session.device());
  scoring.augments_if_possible = !options.skips_augment;
  scoring.keeps_faint_detections = true;

  std::optional<LabelAudit> audit;
  std::vector<int> chosen;
  ScoringReport report{.file_names = {suspect_table_name}, .bytes_per_label = LabelAudit::bytes_per_label};
  if (!scoring.skips_plots) {
    report.file_names.emplace_back(audit_page_name);
    report.drawing_bytes = AuditReport::page_bytes(options.shown);
  }
  report.start = [&](const ScoringStart& start) {
    chosen = class_numbers(options.classes, start.names);
    std::vector<bool> is_known = predicted_classes(start, scoring.single_class);
    require_labels_to_audit(scoring, start.examples, is_known);
    audit.emplace(start.predictor.task(), start.examples, std::move(is_known), start.nms);
  };
  report.on_image = [&](int example, const Instances& predictions) { audit->add(example, predictions); };

  AuditSummary summary;
  report.finish = [&](OutputFolder* folder, const Task& task, const ScoringSummary& scores,
                      const Split& examples) {
    summary.suspects = audit->ranked();
    audit.reset();
    const auto is_chosen = [&](const std::optional<AuditedObject>& object) {
      return chosen.empty() || (object && std::ranges::binary_search(chosen, object->class_id));
    };
    std::erase_if(summary.suspects, [&](const Suspect& suspect) {
      return !is_chosen(suspect.label) && !is_chosen(suspect.prediction);
    });
    const fs::path here = fs::current_path();
    for (const Example& example : examples) summary.paths.emplace_back(shown_path(example.image, here));
    const AuditReport files{task, examples, scores.names, summary.suspects};
    say_suspects(files, scores.metrics);
    if (folder == nullptr) return;
    folder->write(suspect_table_name, files.table());
    // Otherwise an earlier page in the same folder would pass for this audit's.
    if (scoring.skips_plots) return folder->remove(audit_page_name);
    const std::string subtitle = fmt::format("In the {} split of {}, by {}.", scoring.split,
                                             scoring.data.string(), scoring.predictor.weights[0].string());
    folder->write(audit_page_name,
                  files.page(subtitle, options.shown, scoring.predictor.memory_limit.has_value()));
  };
  summary.scoring = score_weights(scoring, session.device(), report);
  if (const fs::path& folder = summary.scoring.folder; !folder.empty())
    say("Results: {}", (folder / (scoring.skips_plots ? suspect_table_name : audit_page_name)).string());
  return summary;
}

}  // namespace yoke
