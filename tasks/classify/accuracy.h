#pragma once

#include "tasks/metric.h"

namespace yoke {

/// Top-1 and top-5 accuracy: the share of images whose class is the most likely, or among the five most
/// likely. The fitness is their mean.
class TopAccuracy : public Metric {
 public:
  static constexpr int most_guesses = 5;

  explicit TopAccuracy(int classes) : counts_(static_cast<size_t>(classes) * tally_count) {}

  void update(const Instances& predictions, const Instances& ground_truth) override;
  std::vector<double> state() const override { return counts_; }
  void merge(std::span<const double> state) override;
  void compute(Metrics& result) override;

 private:
  /// What is counted for each class: its images, how often it came first, and how many of its images had it
  /// first or among the first five.
  enum Tally { images, guessed, in_top1, in_top5, tally_count };

  double& count(int class_id, Tally tally) {
    return counts_.at(static_cast<size_t>(class_id) * tally_count + tally);
  }

  std::vector<double> counts_;
};

}  // namespace yoke
