// Scores predictions against ground truth. A task lists its metrics, and each of their values reaches the
// log, results.csv and --json under its own name.
//
//   MetricList metrics(int classes) const override {
//     MetricList all = DetectionTask::metrics(classes);
//     const auto miscount = [](const Instances& found, const Instances& truth) {
//       return std::abs(std::ssize(found) - std::ssize(truth));
//     };
//     all.push_back(std::make_unique<MeanMetric>("count_error", miscount));
//     return all;
//   }
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/instances.h"

namespace yoke {

struct Split;

struct MetricValue {
  /// The key in --json, such as "map50".
  std::string name;
  double value = 0;
  /// What the value is multiplied by in the fitness. Give an error a negative weight, or none.
  double fitness_weight = 0;
  /// The word in the log, such as "mAP50".
  std::string label = name;
  /// The column of results.csv.
  std::string column = "metrics/" + name;
  /// The title of its chart in the report. Values with the same title share a chart.
  std::string chart = name;
  /// If not empty, the name starts with this and an underscore, and --json puts the value in an object of
  /// this name: "pose_map" is the "map" of "pose".
  std::string group = {};
};

struct MetricValues : std::vector<MetricValue> {
  using std::vector<MetricValue>::vector;

  /// The weighted sum of the values. It chooses the best epoch, and the best generation of --evolve.
  double fitness() const;
  /// The value with this name, which must exist.
  double value_of(std::string_view name) const;
};

/// The average precision of one class, or the mean over classes.
struct Score {
  /// At the confidence where the mean F1 is best.
  double precision = 0, recall = 0;
  /// At a similarity of 0.5, and averaged over 0.5, 0.55, ... 0.95.
  double ap50 = 0, ap = 0;
  /// The number of labelled objects.
  int64_t boxes = 0;
  /// The confidence threshold that gives the best F1, and that F1.
  double best_confidence = 0, best_f1 = 0;
  /// At each of the ten similarities.
  std::array<double, 10> aps{};
};

/// One class at a similarity of 0.5. Each curve has a value for 0, 0.01, ... 1.
struct Curves {
  static constexpr int points = 101;
  using Values = std::array<double, points>;

  int class_id = -1;
  Values precision_by_confidence{}, recall_by_confidence{}, f1_by_confidence{}, precision_by_recall{};
};

/// What a task's metrics make of a split.
struct Metrics {
  int64_t images = 0;
  MetricValues values = {};

  // The rest is for tables and charts. It comes from the task's first `AveragePrecision`.

  /// The mean over the classes that have objects.
  Score overall = {};
  std::vector<Score> classes = {};
  /// Whether those scores are a classifier's; tasks/class_columns.h says what their members mean then.
  bool counts_images = false;
  /// The confidence threshold where the mean F1 is best.
  double confidence = 0;
  /// Of the first classes that have objects, as many as a chart can show, and the mean of them all.
  std::vector<Curves> curves = {};
  Curves mean_curves = {};
  /// The same for each further `AveragePrecision`, with its `group` and without `values`.
  std::vector<Metrics> others = {};
  std::string group = {};

  /// Each class's AP, for --image-weights. A class without objects gets the mean.
  std::vector<double> class_aps() const;
};

/// Which labelled object a prediction finds. Predictions choose in order of falling score, among the objects
/// of their class.
enum class Matching {
  /// YOLOv5's: the object that is most like it, at each threshold where that one is still free.
  closest,
  /// Ultralytics' and COCO's: at each threshold, the most similar of the objects that are still free. A
  /// difficult object is the last choice.
  closest_free,
  /// YOLOv7's: the object that is most like it. The first to pass the lowest threshold takes it at them all.
  first_claim
};

/// Where the families' definitions of mAP differ. The defaults are YOLOv5's; tasks/protocol.h has the others.
struct ScoreRules {
  Matching matching = Matching::closest;
  /// Past the last prediction, precision falls to 0 over this much recall. By default it gets there at a
  /// recall of 1.
  std::optional<double> precision_tail = {};
  /// Whether F1 is smoothed before its best confidence is chosen.
  bool smooths_f1 = true;
  /// The weight of mAP50 in the fitness. mAP50-95 has the rest.
  double map50_weight = 0.1;
  /// Whether smaller labelled masks cut holes in larger ones.
  bool stacks_masks = true;
};

/// One object scores one pass over a split. Its methods are never called by two threads at once.
class Metric {
 public:
  virtual ~Metric() = default;

  /// Called before the first image, with the rules of the model's family.
  virtual void follow(const ScoreRules& /*rules*/) {}
  /// Runs before the first image, for what depends on the dataset, such as the sigmas of its keypoints.
  virtual void prepare(const Split& /*examples*/) {}
  /// Adds one image. Both are in its own pixels, and the predictions are in order of falling score.
  virtual void update(const Instances& predictions, const Instances& ground_truth) = 0;
  /// All that `update` has gathered, for another rank's `merge`.
  virtual std::vector<double> state() const = 0;
  /// Adds the images of another rank, as if `update` were called with them now.
  virtual void merge(std::span<const double> state) = 0;
  /// Appends to `result.values`. The names and their order must be the same after no image as after many.
  virtual void compute(Metrics& result) = 0;
  /// The most bytes that it holds for a split. The memory plan counts them.
  virtual size_t memory_needed(size_t /*images*/, int /*max_detections*/) const { return 0; }
};

using MetricList = std::vector<std::unique_ptr<Metric>>;

/// Has each of the metrics follow the rules.
MetricList following(const ScoreRules& rules, MetricList metrics);
/// Of all the metrics, in order. Refuses two values with the same name.
Metrics compute_metrics(const MetricList& metrics);

/// The mean of a number that each image has.
class MeanMetric : public Metric {
 public:
  using Measure = std::function<double(const Instances& predictions, const Instances& ground_truth)>;

  MeanMetric(std::string name, Measure measure, double fitness_weight = 0)
      : name_(std::move(name)), measure_(std::move(measure)), fitness_weight_(fitness_weight) {}

  void update(const Instances& predictions, const Instances& ground_truth) override;
  std::vector<double> state() const override { return {sum_, images_}; }
  void merge(std::span<const double> state) override;
  void compute(Metrics& result) override;

 private:
  std::string name_;
  Measure measure_;
  double fitness_weight_;
  double sum_ = 0, images_ = 0;
};

}  // namespace yoke
