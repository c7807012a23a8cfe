#include "data/augment/auto_augment.h"

#include <opencv2/core.hpp>

#include <array>
#include <cmath>

#include "data/augment/image_operations.h"
#include "engine/random.h"

namespace yoke {
namespace {

/// The limits of the operations that the policies do not agree on.
struct PolicyLimits {
  /// As a fraction of the image's side.
  double translation = 150.0 / 331;
  /// What posterize keeps at a strength of 0.
  int bits = 8;
};

/// Applies an operation at a `strength` from 0 to 1, in a random direction if it has two.
void apply_at_strength(ImageOperation operation, double strength, Random& random, cv::Mat& image,
                       const PolicyLimits& limits = {}) {
  const double either_way = random.chance(0.5) ? -strength : strength;
  const double amount = [&] {
    using enum ImageOperation;
    switch (operation) {
      case shear_x:
      case shear_y:
        return 0.3 * either_way;
      case translate_x:
        return limits.translation * image.cols * either_way;
      case translate_y:
        return limits.translation * image.rows * either_way;
      case rotate:
        return 30 * either_way;
      case posterize:
        return limits.bits - std::round(4 * strength);
      case solarize:
        return 255 * (1 - strength);
      default:
        return 1 + 0.9 * either_way;
    }
  }();
  apply_operation(operation, amount, image);
}

/// One of the operations from `first` to `equalize`.
ImageOperation random_operation(ImageOperation first, Random& random) {
  const auto lowest = static_cast<int>(first);
  return static_cast<ImageOperation>(lowest +
                                     random.below(static_cast<int>(ImageOperation::equalize) + 1 - lowest));
}

/// Cubuk et al., 2020: two operations at a magnitude of 9 out of 30.
void rand_augment(Random& random, cv::Mat& image) {
  for (int i = 0; i < 2; ++i)
    apply_at_strength(random_operation(ImageOperation::identity, random), 9.0 / 30, random, image);
}

/// Cubuk et al., 2019: one of the 25 pairs of operations that their search found for ImageNet.
void auto_augment(Random& random, cv::Mat& image) {
  using enum ImageOperation;
  struct Step {
    ImageOperation operation;
    double probability;
    /// Out of 9.
    int magnitude = 0;
  };
  // Five of the pairs were found twice.
  constexpr int pair_count = 25, distinct_pairs = 20;
  static constexpr std::array<std::array<Step, 2>, distinct_pairs> pairs{{
      {{{solarize, 0.6, 5}, {autocontrast, 0.6}}},  {{{equalize, 0.8}, {equalize, 0.6}}},
      {{{equalize, 0.4}, {solarize, 0.2, 4}}},      {{{invert, 0.6}, {equalize, 1}}},
      {{{saturation, 0.6, 4}, {contrast, 1, 8}}},   {{{posterize, 0.4, 8}, {rotate, 0.6, 9}}},
      {{{posterize, 0.6, 7}, {posterize, 0.6, 6}}}, {{{equalize, 0.4}, {rotate, 0.8, 8}}},
      {{{solarize, 0.6, 3}, {equalize, 0.6}}},      {{{posterize, 0.8, 5}, {equalize, 1}}},
      {{{rotate, 0.2, 3}, {solarize, 0.6, 8}}},     {{{equalize, 0.6}, {posterize, 0.4, 6}}},
      {{{rotate, 0.8, 8}, {saturation, 0.4, 0}}},   {{{rotate, 0.4, 9}, {equalize, 0.6}}},
      {{{equalize, 0}, {equalize, 0.8}}},           {{{rotate, 0.8, 8}, {saturation, 1, 2}}},
      {{{saturation, 0.8, 8}, {solarize, 0.8, 7}}}, {{{sharpness, 0.4, 7}, {invert, 0.6}}},
      {{{shear_x, 0.6, 5}, {equalize, 1}}},         {{{saturation, 0.4, 0}, {equalize, 0.6}}},
  }};
  for (const Step& step : pairs.at(random.below(pair_count) % distinct_pairs)) {
    if (random.chance(step.probability))
      apply_at_strength(step.operation, step.magnitude / 9.0, random, image);
  }
}

/// Hendrycks et al., 2020: a random blend of the image and three chains of up to three mild operations.
void aug_mix(Random& random, cv::Mat& image) {
  const double own_weight = random.uniform();
  // Exponential draws, divided by their sum, are uniform over all weights that add up to 1.
  cv::Vec3d weights;
  for (double& weight : weights.val) weight = 1e-12 - std::log(1 - random.uniform());
  weights *= (1 - own_weight) / cv::sum(weights)[0];
  cv::Mat mix;
  image.convertTo(mix, CV_32F, own_weight);
  for (const double weight : weights.val) {
    cv::Mat chain = image.clone();
    for (int left = 1 + random.below(3); left > 0; --left) {
      const ImageOperation operation = random_operation(ImageOperation::shear_x, random);
      apply_at_strength(operation, random.below(3) / 9.0, random, chain, {.translation = 1.0 / 3, .bits = 4});
    }
    cv::addWeighted(mix, 1, chain, weight, 0, mix, CV_32F);
  }
  mix.convertTo(image, CV_8U);
}

void jitter_colours(const Augmentation& a, Random& random, cv::Mat& image) {
  using enum ImageOperation;
  const std::array<std::pair<ImageOperation, double>, 4> limits{
      {{brightness, a.hsv_v}, {contrast, a.hsv_v}, {saturation, a.hsv_s}, {hue, a.hsv_h}}};
  for (const int index : random.permutation(limits.size())) {
    const auto [operation, limit] = limits.at(index);
    if (limit > 0)
      apply_operation(operation, (operation == hue ? 0 : 1) + random.uniform(-limit, limit), image);
  }
}

}  // namespace

void apply_policy(const Augmentation& augmentation, Random& random, cv::Mat& image) {
  switch (augmentation.auto_augment) {
    case AutoAugment::none:
      return jitter_colours(augmentation, random, image);
    case AutoAugment::randaugment:
      return rand_augment(random, image);
    case AutoAugment::autoaugment:
      return auto_augment(random, image);
    case AutoAugment::augmix:
      return aug_mix(random, image);
  }
}

}  // namespace yoke
