#include "api/flags/val_flags.h"
#include "api/validation.h"
#include "tasks/class_columns.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/score_entries.h"
#include "tools/yoke/terminal.h"

namespace yoke {
namespace {

Json metrics_entry(const Metrics& metrics) {
  Json entry{{class_columns(metrics).unit, metrics.overall.boxes}};
  add_scores(entry, metrics.values);
  return entry;
}

/// A model that finds nothing has no best threshold.
void add_best_threshold(Json& entry, const Score& score) {
  if (score.best_f1 > 0)
    entry.update({{"best_confidence", score.best_confidence}, {"best_f1", score.best_f1}});
}

Json validation_result(const ScoringSummary& summary) {
  const Metrics& metrics = summary.metrics;
  Json result{{"task", summary.task}, {"images", metrics.images}};
  result.update(metrics_entry(metrics));
  add_best_threshold(result, metrics.overall);
  result["per_class"] = Json::array();
  for (size_t id = 0; id < summary.names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    Json entry{{"class", id}, {"name", summary.names[id]}, {class_columns(metrics).unit, score.boxes}};
    for (const auto& [name, value] : named_scores(score, metrics)) entry[name] = value;
    add_best_threshold(entry, score);
    for (const Metrics& other : metrics.others) {
      for (const auto& [name, value] : named_scores(other.classes[id], other))
        entry[other.group][name] = value;
    }
    result["per_class"].push_back(entry);
  }
  for (const auto& [group, values] : summary.coco) {
    for (const CocoValue& one : values) group_entry(result, group)["coco"].push_back(one.value);
  }
  result["milliseconds_per_image"] = milliseconds_per_image(summary);
  if (!summary.folder.empty()) result["save_dir"] = summary.folder.string();
  return result;
}

Json comparison_result(const std::vector<ComparedWeights>& compared) {
  Json runs = Json::array();
  for (const auto& [weights, summary] : compared) {
    runs.push_back({{"weights", weights.string()},
                    {"image_size", summary.image_size},
                    {"milliseconds_per_image", milliseconds_per_image(summary)}});
    runs.back().update(metrics_entry(summary.metrics));
  }
  return {{"runs", runs}};
}

Json run(ValFlags& flags, const CLI::App& command) {
  ScoringOptions& options = flags.options;
  flags.complete(command);
  Session session(flags.device.opener(), terminal_hooks());
  flags.device.apply_half(session.device(), options.predictor);
  if (flags.compares()) {
    const Comparison comparison = flags.task == "speed" ? Comparison::speed : Comparison::study;
    return comparison_result(compare_weights(options, comparison, session));
  }
  return validation_result(run_validation(options, session));
}

}  // namespace

void add_val(CLI::App& command) {
  const auto flags = std::make_shared<ValFlags>();
  flags->add_to(command);
  command.footer("Example: yoke val --weights runs/train/exp/weights/best.safetensors --data data.yaml");
  set_action(command, [flags, &command] { return run(*flags, command); });
}

}  // namespace yoke
