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
         label.class_id});
  }
  return truths;
}

std::vector<Detection> confident_part(std::span<const Detection> detections) {
  return {detections.begin(), std::ranges::find_if(detections, [](const Detection& one) {
            return one.score <= review_confidence;
          })};
}

Pairing::Pairing(std::span<const Detection> detections, std::span<const Truth> truths)
    : partners(detections.size(), -1) {
  // A box can stand for several classes, so one of the right class goes before a closer one of another.
  std::vector<std::tuple<bool, float, int, int>> pairs;
  for (int found = 0; found < std::ssize(detections); ++found) {
    for (int real = 0; real < std::ssize(truths); ++real) {
      const float overlap = iou(detections[found].box, truths[real].box);
      if (overlap <= pairing_overlap) continue;
      pairs.emplace_back(detections[found].class_id != truths[real].class_id, -overlap, found, real);
    }
  }
  std::ranges::sort(pairs);
  std::vector<bool> taken(truths.size());
  for (const auto& [is_wrong, distance, found, real] : pairs) {
    if (partners[found] >= 0 || taken[real]) continue;
    partners[found] = real;
    taken[real] = true;
    wrong_classes += is_wrong ? 1 : 0;
  }
  false_detections = static_cast<int>(std::ranges::count(partners, -1));
  for (int real = 0; real < std::ssize(truths); ++real) {
    if (!taken[real]) missed.push_back(real);
  }
}

Review::Review(const Split& examples, const Findings& findings) {
  std::vector<std::pair<int, int>> ranked;
  for (int index = 0; index < std::ssize(examples); ++index) {
    const std::vector<Truth> truths = truths_of(examples[index]);
    const std::vector<Detection>& detections = findings.confident[index];
    const Pairing pairing(detections, truths);
    for (size_t i = 0; i < detections.size(); ++i) {
      const int partner = pairing.partners[i];
      ++confusion[{detections[i].class_id, partner < 0 ? background : truths[partner].class_id}];
    }
    for (const int real : pairing.missed) ++confusion[{background, truths[real].class_id}];
    if (pairing.mistakes() > 0) ranked.emplace_back(-pairing.mistakes(), index);
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < std::min(ranked.size(), worst_count); ++i) worst.push_back(ranked[i].second);
}

}  // namespace yoke
