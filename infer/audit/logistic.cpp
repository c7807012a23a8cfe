#include "infer/audit/logistic.h"

#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

constexpr int feature_count = Features().size();
using FeatureVector = cv::Vec<double, feature_count>;
using FeatureMatrix = cv::Matx<double, feature_count, feature_count>;

/// The inverse variances of the Gaussian priors on the weights and on the classes' offsets.
constexpr double weight_precision = 1, offset_precision = 3;

FeatureVector vector_of(const Features& features) {
  return cv::Vec<float, feature_count>(features.data());
}

/// The negative log of the posterior.
double penalised_loss(const LogisticModel& model, std::span<const LogisticSample> samples,
                      const Features& usual) {
  double loss =
      weight_precision / 2 * cv::norm(FeatureVector(model.weights.data()) - vector_of(usual), cv::NORM_L2SQR);
  for (const double offset : model.class_offsets) loss += offset_precision / 2 * offset * offset;
  for (const LogisticSample& sample : samples) {
    const double against = sample.is_positive ? -model.log_odds(sample) : model.log_odds(sample);
    loss += sample.weight * (std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against))));
  }
  return loss;
}

/// What Newton's method would subtract from the model. The offsets' block of the Hessian is diagonal, so they
/// are eliminated first, and the time is linear in the number of classes.
LogisticModel newton_step(const LogisticModel& model, std::span<const LogisticSample> samples,
                          const Features& usual) {
  struct ClassTerms {
    double gradient, curvature = offset_precision;
    FeatureVector coupling = {};
  };
  std::vector<ClassTerms> classes(model.class_offsets.size());
  for (size_t id = 0; id < classes.size(); ++id)
    classes[id].gradient = offset_precision * model.class_offsets[id];
  FeatureVector gradient = weight_precision * (FeatureVector(model.weights.data()) - vector_of(usual));
  FeatureMatrix hessian = weight_precision * FeatureMatrix::eye();
  for (const LogisticSample& sample : samples) {
    const double probability = 1 / (1 + std::exp(-model.log_odds(sample)));
    const double error = sample.weight * (probability - (sample.is_positive ? 1 : 0));
    const double curvature = sample.weight * probability * (1 - probability);
    ClassTerms& own = classes[sample.class_id];
    own.gradient += error;
    own.curvature += curvature;
    for (int row = 0; row < feature_count; ++row) {
      const double scaled = curvature * sample.features[row];
      gradient.val[row] += error * sample.features[row];
      own.coupling.val[row] += scaled;
      for (int column = 0; column < feature_count; ++column)
        hessian.val[row * feature_count + column] += scaled * sample.features[column];
    }
  }
  for (const ClassTerms& own : classes) {
    gradient -= own.coupling * (own.gradient / own.curvature);
    hessian -= own.coupling * own.coupling.t() * (1 / own.curvature);
  }
  const FeatureVector change = hessian.solve(gradient, cv::DECOMP_CHOLESKY);
  LogisticModel step;
  std::copy_n(change.val, feature_count, step.weights.begin());
  for (const ClassTerms& own : classes)
    step.class_offsets.push_back((own.gradient - own.coupling.dot(change)) / own.curvature);
  return step;
}

LogisticModel after_step(LogisticModel model, const LogisticModel& step, double share) {
  for (int i = 0; i < feature_count; ++i) model.weights[i] -= share * step.weights[i];
  for (size_t id = 0; id < model.class_offsets.size(); ++id)
    model.class_offsets[id] -= share * step.class_offsets[id];
  return model;
}

}  // namespace

double LogisticModel::log_odds(const LogisticSample& sample) const {
  double sum = class_offsets[sample.class_id];
  for (int i = 0; i < feature_count; ++i) sum += weights[i] * sample.features[i];
  return sum;
}

LogisticModel fit_logistic(std::span<const LogisticSample> samples, const Features& usual, int classes) {
  constexpr int most_steps = 50, most_halvings = 30;
  constexpr double least_gain = 1e-4;
  LogisticModel model{.class_offsets = std::vector<double>(classes)};
  std::ranges::copy(usual, model.weights.begin());
  double loss = penalised_loss(model, samples, usual);
  for (int steps = 0; steps < most_steps; ++steps) {
    const LogisticModel step = newton_step(model, samples, usual);
    const double earlier_loss = loss;
    // A whole step overshoots where the samples are nearly separable.
    for (int halvings = 0; halvings < most_halvings && loss == earlier_loss; ++halvings) {
      LogisticModel tried = after_step(model, step, std::ldexp(1, -halvings));
      if (const double tried_loss = penalised_loss(tried, samples, usual); tried_loss < loss) {
        model = std::move(tried);
        loss = tried_loss;
      }
    }
    if (earlier_loss - loss < least_gain) break;
  }
  return model;
}

}  // namespace yoke
