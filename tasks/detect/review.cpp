#include "tasks/detect/review.h"

#include <algorithm>
#include <tuple>

namespace yoke {
namespace {

/// That of YOLOv5's confusion matrix.
constexpr float pairing_overlap = 0.45F;

}  // namespace

std::vector<GroundTruth> truths_of(const Example& example) {
  const auto width = static_cast<float>(example.width);
  const auto height = static_cast<float>(example.height);
  std::vector<GroundTruth> ground_truths;
  ground_truths.reserve(example.labels.size());
  for (const Label& label : example.labels) {
    ground_truths.push_back(
        {Corners::around(label.x * width, label.y * height, label.width * width, label.height * height),
         label.class_id, !example.is_difficult.empty() && example.is_difficult[ground_truths.size()]});
  }
  return ground_truths;
}

NmsSettings review_settings(const NmsSettings& scoring) {
  NmsSettings settings = detect_defaults;
  settings.one_class_scores_objectness = scoring.one_class_scores_objectness;
  settings.agnostic = scoring.agnostic;
  return settings;
}

Pairing::Pairing(std::span<const Detection> detections, std::span<const GroundTruth> ground_truths)
    : partners(detections.size(), -1) {
  // Boxes of different classes can overlap, so one of the right class goes before a closer one of another.
  std::vector<std::tuple<bool, float, int, int>> pairs;
  for (int found = 0; found < std::ssize(detections); ++found) {
    for (int real = 0; real < std::ssize(ground_truths); ++real) {
      const float overlap = iou(detections[found].box, ground_truths[real].box);
      const bool is_wrong = detections[found].class_id != ground_truths[real].class_id;
      if (overlap <= pairing_overlap || (is_wrong && ground_truths[real].is_difficult)) continue;
      pairs.emplace_back(is_wrong, -overlap, found, real);
    }
  }
  std::ranges::sort(pairs);
  std::vector<bool> taken(ground_truths.size());
  for (const auto& [is_wrong, distance, found, real] : pairs) {
    if (partners[found] >= 0 || taken[real]) continue;
    partners[found] = real;
    taken[real] = !ground_truths[real].is_difficult;
    wrong_classes += is_wrong ? 1 : 0;
  }
  false_detections = static_cast<int>(std::ranges::count(partners, -1));
  for (int real = 0; real < std::ssize(ground_truths); ++real) {
    if (!taken[real] && !ground_truths[real].is_difficult) missed.push_back(real);
  }
}

Review::Review(const Split& examples, const EvalResult& eval_result) {
  std::vector<std::pair<int, int>> ranked;
  for (int index = 0; index < std::ssize(examples); ++index) {
    if (std::ranges::binary_search(eval_result.lost, index)) continue;
    const std::vector<GroundTruth> ground_truths = truths_of(examples[index]);
    const std::vector<Detection>& detections = eval_result.confident[index];
    const Pairing pairing(detections, ground_truths);
    for (size_t i = 0; i < detections.size(); ++i) {
      const int partner = pairing.partners[i];
      if (partner >= 0 && ground_truths[partner].is_difficult) continue;
      ++confusion[{detections[i].class_id, partner < 0 ? background : ground_truths[partner].class_id}];
    }
    for (const int real : pairing.missed) ++confusion[{background, ground_truths[real].class_id}];
    if (pairing.mistakes() > 0) ranked.emplace_back(-pairing.mistakes(), index);
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < std::min(ranked.size(), worst_count); ++i) worst.push_back(ranked[i].second);
}

}  // namespace yoke
