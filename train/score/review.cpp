#include "train/score/review.h"

#include <algorithm>
#include <tuple>

namespace yoke {
namespace {

/// That of YOLOv5's confusion matrix.
constexpr float pairing_overlap = 0.45F;

}  // namespace

std::vector<Truth> truths_of(const Example& example) {
  const auto width = static_cast<float>(example.width);
  const auto height = static_cast<float>(example.height);
  std::vector<Truth> truths;
  truths.reserve(example.labels.size());
  for (const Label& label : example.labels) {
    truths.push_back(
        {Corners::around(label.x * width, label.y * height, label.width * width, label.height * height),
         label.class_id, !example.is_difficult.empty() && example.is_difficult[truths.size()]});
  }
  return truths;
}

NmsSettings review_settings(const NmsSettings& scoring) {
  NmsSettings settings = detect_defaults;
  settings.one_class_scores_objectness = scoring.one_class_scores_objectness;
  settings.agnostic = scoring.agnostic;
  return settings;
}

Pairing::Pairing(std::span<const Detection> detections, std::span<const Truth> truths)
    : partners(detections.size(), -1) {
  // Boxes of different classes can overlap, so one of the right class goes before a closer one of another.
  std::vector<std::tuple<bool, float, int, int>> pairs;
  for (int found = 0; found < std::ssize(detections); ++found) {
    for (int real = 0; real < std::ssize(truths); ++real) {
      const float overlap = iou(detections[found].box, truths[real].box);
      const bool is_wrong = detections[found].class_id != truths[real].class_id;
      if (overlap <= pairing_overlap || (is_wrong && truths[real].is_difficult)) continue;
      pairs.emplace_back(is_wrong, -overlap, found, real);
    }
  }
  std::ranges::sort(pairs);
  std::vector<bool> taken(truths.size());
  for (const auto& [is_wrong, distance, found, real] : pairs) {
    if (partners[found] >= 0 || taken[real]) continue;
    partners[found] = real;
    taken[real] = !truths[real].is_difficult;
    wrong_classes += is_wrong ? 1 : 0;
  }
  false_detections = static_cast<int>(std::ranges::count(partners, -1));
  for (int real = 0; real < std::ssize(truths); ++real) {
    if (!taken[real] && !truths[real].is_difficult) missed.push_back(real);
  }
}

Review::Review(const Split& examples, const Findings& findings) {
  std::vector<std::pair<int, int>> ranked;
  for (int index = 0; index < std::ssize(examples); ++index) {
    if (std::ranges::binary_search(findings.lost, index)) continue;
    const std::vector<Truth> truths = truths_of(examples[index]);
    const std::vector<Detection>& detections = findings.confident[index];
    const Pairing pairing(detections, truths);
    for (size_t i = 0; i < detections.size(); ++i) {
      const int partner = pairing.partners[i];
      if (partner >= 0 && truths[partner].is_difficult) continue;
      ++confusion[{detections[i].class_id, partner < 0 ? background : truths[partner].class_id}];
    }
    for (const int real : pairing.missed) ++confusion[{background, truths[real].class_id}];
    if (pairing.mistakes() > 0) ranked.emplace_back(-pairing.mistakes(), index);
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < std::min(ranked.size(), worst_count); ++i) worst.push_back(ranked[i].second);
}

}  // namespace yoke
