#include "train/results_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace yoke {

std::string results_header(const Head& head) {
  std::string training;
  std::string validation;
  for (const LossTerm& term : head.loss_terms()) {
    training += fmt::format("train/{}_loss,", term.name);
    validation += fmt::format("val/{}_loss,", term.name);
  }
  return fmt::format(
      "epoch,{}metrics/precision,metrics/recall,metrics/mAP_0.5,metrics/mAP_0.5:0.95,{}x/lr0,x/lr1,x/lr2\n",
      training, validation);
}

std::string results_row(int epoch, const LossTerms& loss, const std::optional<ValidationResult>& validation,
                        const StepSettings& settings) {
  std::string scores(3 + loss.size(), ',');
  if (validation) {
    const Score& score = validation->metrics.overall;
    scores = fmt::format("{:.5g},{:.5g},{:.5g},{:.5g},{:.5g}", score.precision, score.recall, score.ap50,
                         score.ap, fmt::join(validation->loss, ","));
  }
  // YOLOv5 lists the biases' rate first.
  return fmt::format("{},{:.5g},{},{:.5g},{:.5g},{:.5g}\n", epoch, fmt::join(loss, ","), scores,
                     settings.rates[2], settings.rates[0], settings.rates[1]);
}

}  // namespace yoke
