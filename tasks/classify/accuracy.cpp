#include "tasks/classify/accuracy.h"

#include <algorithm>

namespace yoke {

void TopAccuracy::update(const Instances& predictions, const Instances& ground_truth) {
  if (ground_truth.empty()) return;
  const int truth = ground_truth.classes[0];
  count(truth, images) += 1;
  if (!predictions.empty()) count(predictions.classes[0], guessed) += 1;
  const auto found = std::ranges::find(predictions.classes, truth);
  if (found == predictions.classes.end()) return;
  const auto rank = found - predictions.classes.begin();
  if (rank == 0) count(truth, in_top1) += 1;
  if (rank < most_guesses) count(truth, in_top5) += 1;
}

void TopAccuracy::merge(std::span<const double> state) {
  std::ranges::transform(counts_, state, counts_.begin(), std::plus<>());
}

void TopAccuracy::compute(Metrics& result) {
  const auto score_of = [](std::span<const double> counts) {
    const auto share = [&](Tally part, Tally whole) { return counts[part] / std::max(counts[whole], 1.0); };
    return Score{.precision = share(in_top1, guessed),
                 .recall = share(in_top1, images),
                 .ap50 = share(in_top5, images),
                 .ap = share(in_top1, images),
                 .boxes = static_cast<int64_t>(counts[images])};
  };
  std::array<double, tally_count> totals{};
  for (size_t first = 0; first < counts_.size(); first += tally_count) {
    const auto counts = std::span(counts_).subspan(first, tally_count);
    result.classes.push_back(score_of(counts));
    std::ranges::transform(totals, counts, totals.begin(), std::plus<>());
  }
  result.overall = score_of(totals);
  result.counts_images = true;
  // The columns of results.csv have Ultralytics' names.
  result.values.push_back({"top1", result.overall.ap, 0.5, "top-1", "metrics/accuracy_top1", "Accuracy"});
  result.values.push_back({"top5", result.overall.ap50, 0.5, "top-5", "metrics/accuracy_top5", "Accuracy"});
}

}  // namespace yoke
