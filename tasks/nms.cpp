#include "tasks/nms.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "engine/error.h"

namespace yoke {

bool Candidates::Candidate::operator<(const Candidate& other) const {
  return std::tie(other.detection.score, detection.row, detection.class_id) <
         std::tie(detection.score, other.detection.row, other.detection.class_id);
}

void Candidates::keep_best(std::vector<Candidate>& candidates) {
  if (candidates.size() <= most) return;
  std::nth_element(candidates.begin(), candidates.begin() + most - 1, candidates.end());
  candidates.resize(most);
}

void Candidates::add(std::span<const float> row, const PredictionLayout& layout, const FloatBox& box,
                     std::span<const int> ids, const NmsSettings& settings) {
  const float confidence = row[PredictionLayout::confidence_column];
  if (!(confidence > settings.confidence)) return;
  const std::span<const float> extras = row.subspan(layout.first_extra_column());
  require(rows_ == 0 || extras.size() == extra_width_,
          "the models of an ensemble must predict the same extras");
  extra_width_ = extras.size();
  is_nms_free_ = layout.is_nms_free;
  extras_.insert(extras_.end(), extras.begin(), extras.end());

  const std::span<const float> values = row.subspan(PredictionLayout::first_class_column, layout.classes);
  const size_t best = std::ranges::max_element(values) - values.begin();
  const size_t end = is_multi_label(settings) ? values.size() : best + 1;
  for (size_t id = is_multi_label(settings) ? 0 : best; id < end; ++id) {
    const float score = layout.score(confidence, values[id]);
    if (!(score > settings.confidence) || score < floor_ || ids[id] < 0) continue;
    candidates_.push_back({{box, score, ids[id], rows_}, id == best});
    if (candidates_.size() < 2 * most) continue;
    keep_best(candidates_);
    floor_ = candidates_.back().detection.score;
  }
  ++rows_;
}

std::vector<Candidates::Candidate> Candidates::passing(const NmsSettings& settings) const {
  std::vector<Candidate> candidates;
  for (const Candidate& one : candidates_) {
    if (one.detection.score > settings.confidence && (is_multi_label(settings) || one.is_best_class))
      candidates.push_back(one);
  }
  keep_best(candidates);
  return candidates;
}

std::vector<Detection> Candidates::ranked(const NmsSettings& settings) const {
  std::vector<Candidate> candidates = passing(settings);
  std::sort(candidates.begin(), candidates.end());
  std::vector<Detection> detections(candidates.size());
  std::ranges::transform(candidates, detections.begin(), &Candidate::detection);
  return detections;
}

std::vector<Detection> Candidates::suppress(const NmsSettings& settings) const {
  std::vector<Candidate> candidates = passing(settings);
  int classes = 0;
  for (const Candidate& one : candidates) classes = std::max(classes, one.detection.class_id + 1);
  std::vector<Detection> kept;
  std::vector<std::vector<FloatBox>> kept_by_class(settings.agnostic ? 1 : classes);
  // A heap is quicker than sorting, since the loop usually ends long before the last candidate.
  const auto is_worse = [](const Candidate& a, const Candidate& b) { return b < a; };
  std::ranges::make_heap(candidates, is_worse);
  for (; !candidates.empty() && std::ssize(kept) < settings.max_detections; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, is_worse);
    const Detection& found = candidates.back().detection;
    std::vector<FloatBox>& better = kept_by_class[settings.agnostic ? 0 : found.class_id];
    const auto suppresses = [&](const FloatBox& other) { return iou(other, found.box) > settings.iou; };
    if (std::ranges::any_of(better, suppresses)) continue;
    if (!is_nms_free_) better.push_back(found.box);
    kept.push_back(found);
  }
  return kept;
}

std::span<const float> Candidates::extras(const Detection& detection) const {
  return std::span(extras_).subspan(detection.row * extra_width_, extra_width_);
}

const Prototypes& Candidates::prototypes(const Detection& detection) const {
  const auto later =
      std::ranges::upper_bound(prototypes_, detection.row, {}, &std::pair<int, Prototypes>::first);
  ensure(later != prototypes_.begin(), "the head predicts no prototypes");
  return std::prev(later)->second;
}

std::vector<int> kept_ids(int classes, const NmsSettings& settings) {
  std::vector<int> ids(classes, -1);
  if (settings.classes.empty()) std::iota(ids.begin(), ids.end(), 0);
  for (const int id : settings.classes) ids.at(id) = id;
  return ids;
}

Candidates find_candidates(std::span<const float> rows, const PredictionLayout& layout,
                           const NmsSettings& settings, Prototypes prototypes) {
  const std::vector<int> ids = kept_ids(layout.classes, settings);
  const size_t width = layout.width();
  Candidates candidates;
  if (layout.prototypes > 0) candidates.use_prototypes(std::move(prototypes));
  for (size_t at = 0; at < rows.size(); at += width) {
    const std::span<const float> row = rows.subspan(at, width);
    candidates.add(row, layout, FloatBox::around(row[0], row[1], row[2], row[3]), ids, settings);
  }
  return candidates;
}

}  // namespace yoke
