#include "train/detect/nms.h"

#include <algorithm>
#include <tuple>

#include "ops/detection/grid.h"

namespace yoke {
namespace {

constexpr size_t max_candidates = 30000;

struct Candidate {
  float score;
  int row, class_id;

  bool operator<(const Candidate& other) const {
    return std::tie(other.score, row, class_id) < std::tie(score, other.row, other.class_id);
  }
};

std::vector<Candidate> find_candidates(std::span<const float> rows, int classes,
                                       const NmsSettings& settings) {
  const size_t width = first_class_logit + classes;
  const bool by_objectness = classes == 1 && settings.one_class_scores_objectness;
  std::vector<bool> is_wanted(classes, settings.classes.empty());
  for (const int id : settings.classes) is_wanted.at(id) = true;
  std::vector<Candidate> candidates;
  for (size_t row = 0; row < rows.size() / width; ++row) {
    const float objectness = rows[row * width + objectness_logit];
    if (!(objectness > settings.confidence)) continue;
    const auto probabilities = rows.subspan(row * width + first_class_logit, classes);
    const int first = settings.multi_label
                          ? 0
                          : static_cast<int>(std::ranges::max_element(probabilities) - probabilities.begin());
    for (int id = first; id < (settings.multi_label ? classes : first + 1); ++id) {
      const float score = by_objectness ? objectness : objectness * probabilities[id];
      if (score > settings.confidence && is_wanted[id])
        candidates.push_back({score, static_cast<int>(row), id});
    }
  }
  if (candidates.size() > max_candidates) {
    std::nth_element(candidates.begin(), candidates.begin() + max_candidates, candidates.end());
    candidates.resize(max_candidates);
  }
  return candidates;
}

}  // namespace

float iou(const Corners& a, const Corners& b) {
  const float across = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float down = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  return across > 0 && down > 0 ? across * down / (a.area() + b.area() - across * down) : 0;
}

std::vector<Detection> suppress(std::span<const float> rows, int classes, const NmsSettings& settings) {
  std::vector<Detection> kept;
  std::vector<std::vector<Corners>> rivals(settings.agnostic ? 1 : classes);
  std::vector<Candidate> candidates = find_candidates(rows, classes, settings);
  // A heap, since most candidates are never reached.
  const auto is_worse = [](const Candidate& a, const Candidate& b) { return b < a; };
  std::ranges::make_heap(candidates, is_worse);
  for (; !candidates.empty() && std::ssize(kept) < settings.max_detections; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, is_worse);
    const Candidate& candidate = candidates.back();
    const float* row = &rows[static_cast<size_t>(candidate.row) * (first_class_logit + classes)];
    const Corners box = Corners::around(row[0], row[1], row[2], row[3]);
    std::vector<Corners>& better = rivals[settings.agnostic ? 0 : candidate.class_id];
    if (std::ranges::any_of(better, [&](const Corners& other) { return iou(other, box) > settings.iou; })) {
      continue;
    }
    better.push_back(box);
    kept.push_back({box, candidate.score, candidate.class_id});
  }
  return kept;
}

}  // namespace yoke
