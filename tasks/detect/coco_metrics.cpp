#include "tasks/detect/coco_metrics.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

namespace yoke {
namespace {

constexpr int coco_thresholds = 10;
constexpr int recall_steps = 101;

struct AreaRange {
  double least, most;

  bool contain(double area) const { return area >= least && area <= most; }
};
/// In the order of `CocoNumber::Size`.
constexpr std::array<AreaRange, 4> size_ranges{
    {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

/// NumPy's linspace, to the bit, since recalls often land exactly on a step.
double step_between(double first, double last, int steps, int index) {
  return index == steps - 1 ? last : index * ((last - first) / (steps - 1)) + first;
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

/// Adds an outcome for each detection, and returns how many labelled objects count. `similarities` is
/// [detection, object].
int64_t match(const CocoGroup& group, const std::vector<double>& similarities, const AreaRange& sizes,
              std::vector<CocoOutcome>& outcomes) {
  std::vector<size_t> ground_truths(group.ground_truths.size());
  std::iota(ground_truths.begin(), ground_truths.end(), 0);
  const auto counts = [&](size_t index) {
    const CocoGroundTruth* truth = group.ground_truths[index];
    return !truth->is_crowd && !truth->is_difficult && sizes.contain(truth->area);
  };
  const int64_t counted =
      std::stable_partition(ground_truths.begin(), ground_truths.end(), counts) - ground_truths.begin();
  std::vector<unsigned> taken(ground_truths.size());
  std::vector<double> overlaps(ground_truths.size());
  for (int rank = 0; rank < std::ssize(group.detections); ++rank) {
    const CocoDetection& detection = *group.detections[rank];
    std::ranges::transform(ground_truths, overlaps.begin(),
                           [&](size_t index) { return similarities[rank * ground_truths.size() + index]; });
    CocoOutcome& outcome = outcomes.emplace_back(CocoOutcome{detection.score, rank});
    for (int threshold = 0; threshold < coco_thresholds; ++threshold) {
      const unsigned bit = 1U << threshold;
      double best = step_between(0.5, 0.95, coco_thresholds, threshold);
      int64_t chosen = -1;
      // A detection matches an ignored object only if it matches none that counts.
      for (int64_t i = 0; i < std::ssize(ground_truths) && !(i == counted && chosen >= 0); ++i) {
        if (overlaps[i] < best || ((taken[i] & bit) != 0 && !group.ground_truths[ground_truths[i]]->is_crowd))
          continue;
        best = overlaps[i];
        chosen = i;
      }
      if (chosen >= 0) {
        taken[chosen] |= bit;
        (chosen < counted ? outcome.right : outcome.ignored) |= bit;
      } else if (detection.is_excused || !sizes.contain(detection.box.width * detection.box.height)) {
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

/// One class's value of `number`, from its outcomes in order of falling score.
double value_of(const CocoNumber& number, const std::vector<CocoOutcome>& outcomes, int64_t ground_truths) {
  const int first = number.threshold.value_or(0);
  const int count = number.threshold ? 1 : coco_thresholds;
  double sum = 0;
  for (int threshold = first; threshold < first + count; ++threshold) {
    const unsigned bit = 1U << threshold;
    const auto is_found = [&](const CocoOutcome& outcome) {
      return (outcome.right & bit) != 0 &&
             (!number.most_detections || outcome.rank < *number.most_detections);
    };
    sum += number.is_recall ? static_cast<double>(std::ranges::count_if(outcomes, is_found)) /
                                  static_cast<double>(ground_truths)
                            : average_precision(outcomes, bit, ground_truths);
  }
  return sum / count;
}

/// One class's value of each number. There is none for a size of which the class has no object.
std::vector<std::optional<double>> evaluate(const std::vector<CocoGroup>& groups,
                                            const CocoProtocol& protocol, const CocoSimilarity& similarity) {
  std::array<std::vector<CocoOutcome>, size_ranges.size()> outcomes;
  std::array<int64_t, size_ranges.size()> ground_truths{};
  std::vector<double> similarities;
  for (const CocoGroup& group : groups) {
    similarities.clear();
    for (const CocoDetection* detection : group.detections) {
      for (const CocoGroundTruth* truth : group.ground_truths)
        similarities.push_back(similarity(*detection, *truth));
    }
    for (size_t size = 0; size < size_ranges.size(); ++size)
      ground_truths.at(size) += match(group, similarities, size_ranges.at(size), outcomes.at(size));
  }
  for (std::vector<CocoOutcome>& of_size : outcomes)
    std::ranges::stable_sort(of_size, std::greater<>(), &CocoOutcome::score);
  std::vector<std::optional<double>> values(protocol.numbers.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const auto size = static_cast<size_t>(protocol.numbers[i].size);
    if (ground_truths.at(size) > 0)
      values[i] = value_of(protocol.numbers[i], outcomes.at(size), ground_truths.at(size));
  }
  return values;
}

std::vector<std::vector<CocoGroup>> group_by_class(std::span<const CocoImage> images, int classes,
                                                   int most_detections) {
  std::vector<std::vector<CocoGroup>> by_class(classes);
  for (const CocoImage& image : images) {
    std::map<int, CocoGroup> groups;
    for (const CocoGroundTruth& truth : image.ground_truths)
      groups[truth.class_id].ground_truths.push_back(&truth);
    for (const CocoDetection& found : image.detections) groups[found.class_id].detections.push_back(&found);
    for (auto& [id, group] : groups) {
      std::ranges::stable_sort(group.detections, std::greater<>(), &CocoDetection::score);
      group.detections.resize(std::min<size_t>(group.detections.size(), most_detections));
      by_class.at(id).push_back(std::move(group));
    }
  }
  return by_class;
}

}  // namespace

double coco_box_iou(const CocoDetection& detection, const CocoGroundTruth& truth) {
  const CocoBox& found = detection.box;
  const CocoBox& real = truth.box;
  const double across =
      std::min(found.left + found.width, real.left + real.width) - std::max(found.left, real.left);
  const double down =
      std::min(found.top + found.height, real.top + real.height) - std::max(found.top, real.top);
  if (across <= 0 || down <= 0) return 0;
  const double area = found.width * found.height;
  return across * down / (truth.is_crowd ? area : area + real.width * real.height - across * down);
}

const CocoProtocol& coco_detection_protocol() {
  using Size = CocoNumber::Size;
  static const CocoProtocol protocol{100,
                                     {{.name = "AP"},
                                      {.name = "AP50", .threshold = 0},
                                      {.name = "AP75", .threshold = 5},
                                      {.name = "AP_small", .size = Size::small},
                                      {.name = "AP_medium", .size = Size::medium},
                                      {.name = "AP_large", .size = Size::large},
                                      {.name = "AR1", .is_recall = true, .most_detections = 1},
                                      {.name = "AR10", .is_recall = true, .most_detections = 10},
                                      {.name = "AR100", .is_recall = true},
                                      {.name = "AR_small", .is_recall = true, .size = Size::small},
                                      {.name = "AR_medium", .is_recall = true, .size = Size::medium},
                                      {.name = "AR_large", .is_recall = true, .size = Size::large}}};
  return protocol;
}

CocoMetrics coco_metrics(std::span<const CocoImage> images, int classes, const ThreadPool& threads,
                         const CocoProtocol& protocol, const CocoSimilarity& similarity) {
  const std::vector<std::vector<CocoGroup>> groups =
      group_by_class(images, classes, protocol.most_detections);
  std::vector<std::vector<std::optional<double>>> by_class(classes);
  threads.run(classes,
              [&](int64_t id, int /*thread*/) { by_class[id] = evaluate(groups[id], protocol, similarity); });
  CocoMetrics means;
  for (size_t i = 0; i < protocol.numbers.size(); ++i) {
    double sum = 0;
    int count = 0;
    for (const auto& values : by_class) {
      sum += values[i].value_or(0);
      count += values[i] ? 1 : 0;
    }
    means.push_back({protocol.numbers[i].name, count == 0 ? -1 : sum / count});
  }
  return means;
}

}  // namespace yoke
