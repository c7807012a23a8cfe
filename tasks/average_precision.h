// Precision, recall and mAP by a family's `ScoreRules`, for any measure of how alike two objects are.
//
//   AveragePrecision boxes(classes, BoxIou());
//   AveragePrecision masks(classes, mask_iou, "mask");
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tasks/metric.h"

namespace yoke {

/// The similarity of detection.
struct BoxIou {
  float operator()(const Instances& predictions, size_t predicted, const Instances& ground_truth,
                   size_t labelled) const {
    return iou(predictions.boxes[predicted].as<float>(), ground_truth.boxes[labelled].as<float>());
  }
};

/// Gives the values "precision", "recall", "map50" and "map".
class AveragePrecision : public Metric {
 public:
  /// What became of one prediction. Bit k of each mask is for a similarity threshold of 0.5 + 0.05 k.
  struct Outcome {
    float score;
    /// A prediction is ignored where it matches a difficult object, or matches none but `is_excused`.
    uint16_t correct = 0, ignored = 0;
  };

  /// `similarity` is called as `BoxIou` is, for objects of the same class, and returns a number from 0 to 1.
  /// A task with several average precisions gives all but the first a `group`; see `MetricValue`.
  template <class Similarity>
  AveragePrecision(int classes, Similarity similarity, std::string group = "")
      : pairs_of_([similarity](const Instances& predictions, const Instances& ground_truth) {
          return similar_pairs(predictions, ground_truth, similarity);
        }),
        group_(std::move(group)),
        outcomes_(classes),
        objects_(classes) {}

  /// For each prediction of one image.
  std::vector<Outcome> outcomes_of(const Instances& predictions, const Instances& ground_truth) const;

  void follow(const ScoreRules& rules) override { rules_ = rules; }
  void update(const Instances& predictions, const Instances& ground_truth) override;
  std::vector<double> state() const override;
  void merge(std::span<const double> state) override;
  void compute(Metrics& result) override;
  size_t memory_needed(size_t images, int max_detections) const override;

 private:
  static constexpr float lowest_threshold = 0.5F;

  /// A prediction and a labelled object of its class that reach the lowest threshold.
  struct Pair {
    size_t predicted, object;
    float similarity;
  };

  /// A template, so that the similarity is inlined in the loop over all pairs.
  template <class Similarity>
  static std::vector<Pair> similar_pairs(const Instances& predictions, const Instances& ground_truth,
                                         const Similarity& similarity) {
    std::vector<Pair> pairs;
    for (size_t predicted = 0; predicted < predictions.size(); ++predicted) {
      for (size_t labelled = 0; labelled < ground_truth.size(); ++labelled) {
        if (ground_truth.classes[labelled] != predictions.classes[predicted]) continue;
        const auto value = static_cast<float>(similarity(predictions, predicted, ground_truth, labelled));
        if (value >= lowest_threshold) pairs.push_back({predicted, labelled, value});
      }
    }
    return pairs;
  }

  /// The scores and curves of each class, and their means.
  Metrics by_class();

  std::function<std::vector<Pair>(const Instances&, const Instances&)> pairs_of_;
  ScoreRules rules_;
  std::string group_;
  /// For each class: its predictions, and the number of its objects that are not difficult.
  std::vector<std::vector<Outcome>> outcomes_;
  std::vector<int64_t> objects_;
};

}  // namespace yoke
