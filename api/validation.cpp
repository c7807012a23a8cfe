#include "api/validation.h"

#include <algorithm>

#include "api/precision.h"
#include "engine/io/log.h"
#include "report/scoring_report.h"
#include "tasks/class_columns.h"

namespace yoke {
namespace {

constexpr int smallest_study_size = 256, largest_study_size = 1536, study_size_step = 128;

/// Has four columns for each of the task's average precisions.
void say_score_table(const ScoringSummary& summary) {
  const Metrics& metrics = summary.metrics;
  if (metrics.overall.boxes == 0)
    return say("The {} images have no labels, so there are no scores.", metrics.images);
  std::vector<const Metrics*> groups{&metrics};
  for (const Metrics& other : metrics.others) groups.push_back(&other);
  const ClassColumns columns = class_columns(metrics);
  std::string heading = fmt::format("{:>8}", columns.unit);
  for (const Metrics* group : groups) {
    heading +=
        fmt::format(" {:>9} {:>7} {:>7} {:>9}", group == &metrics ? "precision" : group->group + ": P",
                    group == &metrics ? "recall" : "R", columns.scores[2].heading, columns.scores[3].heading);
  }
  say("{}  class", heading);
  const auto say_row = [&](const std::string& name, const auto& score_in) {
    std::string row = fmt::format("{:>8}", score_in(metrics).boxes);
    for (const Metrics* group : groups) {
      const Score score = score_in(*group);
      row += fmt::format(" {:>9.3f} {:>7.3f} {:>7.3f} {:>9.3f}", score.precision, score.recall,
                         score.*columns.scores[2].value, score.*columns.scores[3].value);
    }
    say("{}  {}", row, name);
  };
  say_row(fmt::format("all, in {} images", metrics.images),
          [](const Metrics& group) { return group.overall; });
  for (size_t id = 0; id < summary.names.size(); ++id) {
    if (metrics.classes[id].boxes > 0)
      say_row(summary.names[id], [&](const Metrics& group) { return group.classes[id]; });
  }
}

/// For each class too, unless there is only one.
void say_best_thresholds(const ScoringSummary& summary) {
  const Metrics& metrics = summary.metrics;
  if (metrics.overall.best_f1 == 0) return;
  say("The best threshold is --conf-thres {:.3f}, with a mean F1 of {:.3f}.", metrics.overall.best_confidence,
      metrics.overall.best_f1);
  if (std::ranges::count_if(metrics.classes, [](const Score& score) { return score.boxes > 0; }) < 2) return;
  say("{:>10} {:>7}  class", "threshold", "F1");
  for (size_t id = 0; id < summary.names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.best_f1 > 0)
      say("{:>10.3f} {:>7.3f}  {}", score.best_confidence, score.best_f1, summary.names[id]);
  }
}

/// Those that the table has no column for, such as a plugin's.
void say_other_scores(const Metrics& metrics) {
  const auto columns = named_scores(metrics.overall, metrics);
  for (const MetricValue& metric : metrics.values) {
    const auto is_its_column = [&](const auto& column) { return metric.name == column.first; };
    if (metric.group.empty() && std::ranges::none_of(columns, is_its_column))
      say("{} {:.3f}", metric.label, metric.value);
  }
}

void say_coco_metrics(const CocoScores& scores) {
  say("COCO's {}metrics:", scores.group.empty() ? "" : scores.group + " ");
  for (const auto& [name, value] : scores.values)
    say("{:>12} {}", name, value < 0 ? "no objects" : fmt::format("{:.3f}", value));
}

std::vector<std::optional<int>> study_sizes(int largest) {
  require(largest >= smallest_study_size,
          "--task study goes from {} pixels to --img-size, which is below that", smallest_study_size);
  std::vector<std::optional<int>> sizes;
  for (int size = smallest_study_size; size <= largest; size += study_size_step) sizes.emplace_back(size);
  return sizes;
}

}  // namespace

ScoringSummary run_validation(const ScoringOptions& options, Session& session) {
  const SessionScope scope(session.context());
  ScoringOptions checked = options;
  checked.predictor = with_checked_precision(options.predictor, session.device());
  ScoringSummary summary = score_weights(checked, session.device(), scoring_report(options));
  say_score_table(summary);
  say_other_scores(summary.metrics);
  say_best_thresholds(summary);
  for (const CocoScores& scores : summary.coco) say_coco_metrics(scores);
  say("{:.1f} ms an image, {:.1f} of them in the network.", milliseconds_per_image(summary),
      1000 * summary.network_seconds / static_cast<double>(summary.metrics.images));
  if (!summary.folder.empty()) say("Results: {}", summary.folder.string());
  return summary;
}

std::vector<ComparedWeights> compare_weights(const ScoringOptions& options, Comparison comparison,
                                             Session& session) {
  const SessionScope scope(session.context());
  ScoringOptions one = options;
  one.predictor = with_checked_precision(options.predictor, session.device());
  one.location.project.clear();
  std::vector<std::optional<int>> sizes{options.image_size};
  if (comparison == Comparison::speed) {
    one.has_detection_thresholds = true;
  } else {
    sizes = study_sizes(options.image_size.value_or(largest_study_size));
  }
  std::vector<ComparedWeights> runs;
  for (const fs::path& weights : options.predictor.weights) {
    for (const std::optional<int>& size : sizes) {
      one.predictor.weights = {weights};
      one.image_size = size;
      runs.push_back({weights, score_weights(one, session.device())});
    }
  }
  const auto columns = class_columns(runs.at(0).summary.metrics).scores;
  say("{:>6} {:>7} {:>9} {:>9}  {}", "pixels", columns[2].heading, columns[3].heading, "ms/image", "weights");
  for (const auto& [weights, summary] : runs) {
    const Score& score = summary.metrics.overall;
    say("{:>6} {:>7.3f} {:>9.3f} {:>9.1f}  {}", summary.image_size, score.*columns[2].value,
        score.*columns[3].value, milliseconds_per_image(summary), weights.string());
  }
  return runs;
}

double milliseconds_per_image(const ScoringSummary& summary) {
  return 1000 * summary.seconds / static_cast<double>(summary.metrics.images);
}

std::array<std::pair<const char*, double>, 4> named_scores(const Score& score, const Metrics& metrics) {
  std::array<std::pair<const char*, double>, 4> named{};
  std::ranges::transform(class_columns(metrics).scores, named.begin(), [&](const ClassColumn& column) {
    return std::pair(column.key, score.*column.value);
  });
  return named;
}

}  // namespace yoke
