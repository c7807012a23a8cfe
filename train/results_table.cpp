#include "train/results_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace yoke {

std::string results_header(bool is_anchor_free) {
  return fmt::format(
      "epoch,train/box_loss,train/{0}_loss,train/cls_loss,metrics/precision,metrics/recall,metrics/mAP_0.5,"
      "metrics/mAP_0.5:0.95,val/box_loss,val/{0}_loss,val/cls_loss,x/lr0,x/lr1,x/lr2\n",
      is_anchor_free ? "dfl" : "obj");
}

std::string results_row(int epoch, const LossParts& loss, const std::optional<ValidationResult>& validation,
                        const StepSettings& settings) {
  std::string scores = ",,,,,,";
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
