#include "tasks/detect/review.h"

#include <algorithm>
#include <tuple>

namespace yoke {
namespace {

/// The IoU above which boxes are paired, as in YOLOv5's confusion matrix.
constexpr double pairing_overlap = 0.45;

}  // namespace

Pairing::Pairing(const ResultFormat& format, const Instances& detections, const Instances& ground_truth)
    : partners(detections.size(), -1), is_excused(detections.size()) {
  // Boxes of different classes can overlap, so one of the right class goes before a closer one of another.
  std::vector<std::tuple<bool, double, int, int>> pairs;
  for (int found = 0; found < std::ssize(detections); ++found) {
    is_excused[found] = yoke::is_excused(ground_truth, detections, found);
    for (int real = 0; real < std::ssize(ground_truth); ++real) {
      const double overlap = format.overlap(detections, found, ground_truth, real);
      const bool is_wrong = detections.classes[found] != ground_truth.classes[real];
      if (overlap <= pairing_overlap || (is_wrong && (is_excused[found] || ground_truth.is_difficult(real))))
        continue;
      pairs.emplace_back(is_wrong, -overlap, found, real);
    }
  }
  std::ranges::sort(pairs);
  std::vector<bool> taken(ground_truth.size());
  for (const auto& [is_wrong, distance, found, real] : pairs) {
    if (partners[found] >= 0 || taken[real]) continue;
    partners[found] = real;
    is_excused[found] = false;
    taken[real] = !ground_truth.is_difficult(real);
    wrong_classes += is_wrong ? 1 : 0;
  }
  false_detections =
      static_cast<int>(std::ranges::count(partners, -1) - std::ranges::count(is_excused, true));
  for (int real = 0; real < std::ssize(ground_truth); ++real) {
    if (!taken[real] && !ground_truth.is_difficult(real)) missed.push_back(real);
  }
}

Review::Review(const ResultFormat& format, const Split& examples, const EvalResult& eval_result)
    : confidence(eval_result.confidence), has_boxes(format.locates_objects()) {
  std::vector<std::pair<double, int>> ranked;
  for (int index = 0; index < std::ssize(examples); ++index) {
    if (std::ranges::binary_search(eval_result.lost, index)) continue;
    const Instances ground_truth = ground_truth_of(examples[index]);
    const Instances& detections = eval_result.confident[index];
    const Pairing pairing(format, detections, ground_truth);
    for (size_t i = 0; i < detections.size(); ++i) {
      const int partner = pairing.partners[i];
      if (pairing.is_excused[i] || (partner >= 0 && ground_truth.is_difficult(partner))) continue;
      ++confusion[{detections.classes[i], partner < 0 ? background : ground_truth.classes[partner]}];
    }
    for (const int real : pairing.missed) ++confusion[{background, ground_truth.classes[real]}];
    if (pairing.mistakes() == 0) continue;
    ranked.emplace_back(has_boxes || detections.empty() ? -pairing.mistakes() : -detections.scores[0], index);
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < std::min(ranked.size(), worst_count); ++i) worst.push_back(ranked[i].second);
}

}  // namespace yoke
