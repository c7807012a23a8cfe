// Logistic regression with an offset for each class. Both are drawn towards what is known beforehand, so a
// fit on a handful of samples is still sensible.
//
//   const LogisticModel model = fit_logistic(samples, usual_weights, classes);
//   const double odds = std::exp(model.log_odds(samples[0]));
#pragma once

#include <array>
#include <span>
#include <vector>

namespace yoke {

/// The first is always 1, and those that are not in use are 0.
using Features = std::array<float, 10>;

struct LogisticSample {
  Features features = {};
  int class_id = 0;
  bool is_positive = false;
  float weight = 1;
};

struct LogisticModel {
  std::array<double, Features().size()> weights = {};
  std::vector<double> class_offsets = {};

  double log_odds(const LogisticSample& sample) const;
};

/// Without samples, the weights are `usual` and the offsets are 0.
LogisticModel fit_logistic(std::span<const LogisticSample> samples, const Features& usual, int classes);

}  // namespace yoke
