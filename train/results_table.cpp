#include "train/results_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tasks/task.h"

namespace yoke {

std::string loss_column(std::string_view split, const LossTerm& term) {
  return fmt::format("{}/{}_loss", split, term.name);
}

std::string results_header(const Model& model) {
  const std::vector<LossTerm> terms = model.loss_terms();
  std::string header = "epoch";
  for (const LossTerm& term : terms) header += "," + loss_column("train", term);
  for (const MetricValue& score : task_of(model).metric_names()) header += "," + score.column;
  for (const LossTerm& term : terms) header += "," + loss_column("val", term);
  return header + ",x/lr0,x/lr1,x/lr2\n";
}

std::string results_row(const Model& model, int epoch, const LossTerms& loss,
                        const ValidationResult* validation, const StepSettings& settings) {
  std::string row = fmt::format("{},{:.5g}", epoch, fmt::join(loss, ","));
  if (validation != nullptr) {
    for (const MetricValue& score : validation->metrics.values) row += fmt::format(",{:.5g}", score.value);
    row += fmt::format(",{:.5g}", fmt::join(validation->loss, ","));
  } else {
    row.append(task_of(model).metric_names().size() + loss.size(), ',');
  }
  // YOLOv5 lists the biases' rate first.
  const auto [weight_rate, gain_rate, bias_rate] = settings.rates;
  return row + fmt::format(",{:.5g},{:.5g},{:.5g}\n", bias_rate, weight_rate, gain_rate);
}

}  // namespace yoke
