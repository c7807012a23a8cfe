#include "tasks/nms.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "ops/detection/grid.h"

namespace yoke {

bool Candidates::Candidate::operator<(const Candidate& other) const {
  return std::tie(other.detection.score, row, detection.class_id) <
         std::tie(detection.score, other.row, other.detection.class_id);
}

void Candidates::keep_best(std::vector<Candidate>& candidates) {
  if (candidates.size() <= most) return;
  std::nth_element(candidates.begin(), candidates.begin() + most - 1, candidates.end());
  candidates.resize(most);
}

void Candidates::add(std::span<const float> row, const FloatBox& box, std::span<const int> ids,
                     const NmsSettings& settings) {
  const float objectness = row[objectness_logit];
  if (!(objectness > settings.confidence)) return;
  const std::span<const float> probabilities = row.subspan(first_class_logit);
  const bool by_objectness = probabilities.size() == 1 && settings.one_class_scores_objectness;
  const size_t best = std::ranges::max_element(probabilities) - probabilities.begin();
  const size_t end = settings.multi_label ? probabilities.size() : best + 1;
  for (size_t id = settings.multi_label ? 0 : best; id < end; ++id) {
    const float score = by_objectness ? objectness : objectness * probabilities[id];
    if (!(score > settings.confidence) || score < floor_ || ids[id] < 0) continue;
    candidates_.push_back({{box, score, ids[id]}, rows_, id == best});
    if (candidates_.size() < 2 * most) continue;
    keep_best(candidates_);
    floor_ = candidates_.back().detection.score;
  }
  ++rows_;
}

std::vector<Detection> Candidates::suppress(const NmsSettings& settings) const {
  std::vector<Candidate> candidates;
  int classes = 0;
  for (const Candidate& one : candidates_) {
    if (one.detection.score <= settings.confidence || !(settings.multi_label || one.is_best_class)) continue;
    candidates.push_back(one);
    classes = std::max(classes, one.detection.class_id + 1);
  }
  keep_best(candidates);
  std::vector<Detection> kept;
  std::vector<std::vector<FloatBox>> rivals(settings.agnostic ? 1 : classes);
  // A heap, since most candidates are never reached.
  const auto is_worse = [](const Candidate& a, const Candidate& b) { return b < a; };
  std::ranges::make_heap(candidates, is_worse);
  for (; !candidates.empty() && std::ssize(kept) < settings.max_detections; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, is_worse);
    const Detection& found = candidates.back().detection;
    std::vector<FloatBox>& better = rivals[settings.agnostic ? 0 : found.class_id];
    if (std::ranges::any_of(better,
                            [&](const FloatBox& other) { return iou(other, found.box) > settings.iou; })) {
      continue;
    }
    better.push_back(found.box);
    kept.push_back(found);
  }
  return kept;
}

std::vector<int> kept_ids(int classes, const NmsSettings& settings) {
  std::vector<int> ids(classes, -1);
  if (settings.classes.empty()) std::iota(ids.begin(), ids.end(), 0);
  for (const int id : settings.classes) ids.at(id) = id;
  return ids;
}

Candidates find_candidates(std::span<const float> rows, int classes, const NmsSettings& settings) {
  const std::vector<int> ids = kept_ids(classes, settings);
  const size_t width = first_class_logit + classes;
  Candidates candidates;
  for (size_t at = 0; at < rows.size(); at += width) {
    const std::span<const float> row = rows.subspan(at, width);
    candidates.add(row, FloatBox::around(row[0], row[1], row[2], row[3]), ids, settings);
  }
  return candidates;
}

}  // namespace yoke
