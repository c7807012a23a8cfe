#include "tasks/detect/coco_metrics.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

namespace yoke {
namespace {

constexpr int coco_thresholds = 10;
constexpr int recall_steps = 101;
constexpr std::array detection_limits{1, 10, 100};

struct AreaRange {
  double least, most;

  bool contain(double area) const { return area >= least && area <= most; }
};
/// All, small, medium and large.
constexpr std::array<AreaRange, 4> size_ranges{
    {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

/// NumPy's linspace, to the bit, since recalls often land exactly on a step.
double step_between(double first, double last, int steps, int index) {
  return index == steps - 1 ? last : index * ((last - first) / (steps - 1)) + first;
}

double coco_iou(const CocoBox& found, const CocoGroundTruth& truth) {
  const CocoBox& real = truth.box;
  const double across =
      std::min(found.left + found.width, real.left + real.width) - std::max(found.left, real.left);
  const double down =
      std::min(found.top + found.height, real.top + real.height) - std::max(found.top, real.top);
  if (across <= 0 || down <= 0) return 0;
  const double area = found.width * found.height;
  return across * down / (truth.is_crowd ? area : area + real.width * real.height - across * down);
}

/// The objects and the detections of one class in one image.
struct CocoGroup {
  std::vector<const CocoGroundTruth*> ground_truths;
  std::vector<const CocoDetection*> detections;
};

struct CocoOutcome {
  double score;
  /// The detection's place by score within its group.
  int rank;
  /// A bit for each threshold.
  unsigned right = 0, ignored = 0;
};

/// Adds an outcome for each detection, and returns how many labelled objects count.
int64_t match(CocoGroup& group, const AreaRange& sizes, std::vector<CocoOutcome>& outcomes) {
  std::vector<const CocoGroundTruth*> ground_truths = group.ground_truths;
  const auto counts = [&](const CocoGroundTruth* truth) {
    return !truth->is_crowd && !truth->is_difficult && sizes.contain(truth->area);
  };
  const int64_t counted =
      std::stable_partition(ground_truths.begin(), ground_truths.end(), counts) - ground_truths.begin();
  std::vector<unsigned> taken(ground_truths.size());
  std::vector<double> overlaps(ground_truths.size());
  for (int rank = 0; rank < std::ssize(group.detections); ++rank) {
    const CocoDetection& detection = *group.detections[rank];
    std::ranges::transform(ground_truths, overlaps.begin(),
                           [&](auto* truth) { return coco_iou(detection.box, *truth); });
    CocoOutcome& outcome = outcomes.emplace_back(CocoOutcome{detection.score, rank});
    for (int threshold = 0; threshold < coco_thresholds; ++threshold) {
      const unsigned bit = 1U << threshold;
      double best = step_between(0.5, 0.95, coco_thresholds, threshold);
      int64_t chosen = -1;
      // A detection matches an ignored object only if it matches none that counts.
      for (int64_t i = 0; i < std::ssize(ground_truths) && !(i == counted && chosen >= 0); ++i) {
        if (overlaps[i] < best || ((taken[i] & bit) != 0 && !ground_truths[i]->is_crowd)) continue;
        best = overlaps[i];
        chosen = i;
      }
      if (chosen >= 0) {
        taken[chosen] |= bit;
        (chosen < counted ? outcome.right : outcome.ignored) |= bit;
      } else if (!sizes.contain(detection.box.width * detection.box.height)) {
        outcome.ignored |= bit;
      }
    }
  }
  return counted;
}

/// The precision's upper envelope, averaged over the steps of recall.
double average_precision(const std::vector<CocoOutcome>& outcomes, unsigned bit, int64_t ground_truths) {
  std::vector<double> recall;
  std::vector<double> precision;
  double seen = 0;
  for (const CocoOutcome& outcome : outcomes) {
    if ((outcome.ignored & bit) == 0) ++seen;
    if ((outcome.right & bit) == 0) continue;
    const auto right = static_cast<double>(recall.size() + 1);
    recall.push_back(right / static_cast<double>(ground_truths));
    precision.push_back(right / (seen + std::numeric_limits<double>::epsilon()));
  }
  for (size_t i = precision.size(); i-- > 1;) precision[i - 1] = std::max(precision[i - 1], precision[i]);
  double sum = 0;
  for (int step = 0; step < recall_steps; ++step) {
    const size_t at =
        std::ranges::lower_bound(recall, step_between(0, 1, recall_steps, step)) - recall.begin();
    if (at < precision.size()) sum += precision[at];
  }
  return sum / recall_steps;
}

struct CocoClassResult {
  std::array<double, coco_thresholds> precision{};
  std::array<double, detection_limits.size()> recall{};

  double mean_precision() const {
    double sum = 0;
    for (const double value : precision) sum += value;
    return sum / coco_thresholds;
  }
};

std::optional<CocoClassResult> evaluate(std::vector<CocoGroup>& groups, const AreaRange& sizes) {
  std::vector<CocoOutcome> outcomes;
  int64_t ground_truths = 0;
  for (CocoGroup& group : groups) ground_truths += match(group, sizes, outcomes);
  if (ground_truths == 0) return {};
  std::ranges::stable_sort(outcomes, std::greater<>(), &CocoOutcome::score);
  CocoClassResult result;
  for (int threshold = 0; threshold < coco_thresholds; ++threshold) {
    const unsigned bit = 1U << threshold;
    result.precision.at(threshold) = average_precision(outcomes, bit, ground_truths);
    for (size_t i = 0; i < detection_limits.size(); ++i) {
      const auto found = std::ranges::count_if(outcomes, [&](const CocoOutcome& outcome) {
        return (outcome.right & bit) != 0 && outcome.rank < detection_limits.at(i);
      });
      result.recall.at(i) +=
          static_cast<double>(found) / static_cast<double>(ground_truths * coco_thresholds);
    }
  }
  return result;
}

std::vector<std::vector<CocoGroup>> group_by_class(std::span<const CocoImage> images, int classes) {
  std::vector<std::vector<CocoGroup>> by_class(classes);
  for (const CocoImage& image : images) {
    std::map<int, CocoGroup> groups;
    for (const CocoGroundTruth& truth : image.ground_truths)
      groups[truth.class_id].ground_truths.push_back(&truth);
    for (const CocoDetection& found : image.detections) groups[found.class_id].detections.push_back(&found);
    for (auto& [id, group] : groups) {
      std::ranges::stable_sort(group.detections, std::greater<>(), &CocoDetection::score);
      group.detections.resize(std::min<size_t>(group.detections.size(), detection_limits.back()));
      by_class.at(id).push_back(std::move(group));
    }
  }
  return by_class;
}

}  // namespace

CocoMetrics coco_metrics(std::span<const CocoImage> images, int classes, const ThreadPool& threads) {
  std::vector<std::vector<CocoGroup>> groups = group_by_class(images, classes);
  std::vector<std::array<std::optional<CocoClassResult>, size_ranges.size()>> results(classes);
  threads.run(classes, [&](int64_t id, int /*thread*/) {
    for (size_t size = 0; size < size_ranges.size(); ++size) {
      results[id].at(size) = evaluate(groups[id], size_ranges.at(size));
    }
  });
  const auto mean = [&](size_t size, const std::function<double(const CocoClassResult&)>& value) {
    double sum = 0;
    int count = 0;
    for (const auto& one : results) {
      if (!one.at(size)) continue;
      sum += value(*one.at(size));
      ++count;
    }
    return count == 0 ? -1 : sum / count;
  };
  const auto ap = &CocoClassResult::mean_precision;
  const auto ap_at = [](int threshold) {
    return [=](const CocoClassResult& r) { return r.precision.at(threshold); };
  };
  const auto ar = [](int limit) { return [=](const CocoClassResult& r) { return r.recall.at(limit); }; };
  return {mean(0, ap),    mean(0, ap_at(0)), mean(0, ap_at(5)), mean(1, ap),
          mean(2, ap),    mean(3, ap),       mean(0, ar(0)),    mean(0, ar(1)),
          mean(0, ar(2)), mean(1, ar(2)),    mean(2, ar(2)),    mean(3, ar(2))};
}

}  // namespace yoke
