// The policies of the hyperparameter `auto_augment`, at the strengths that torchvision gives them by default.
#pragma once

#include <opencv2/core/mat.hpp>

#include "data/augmentation.h"

namespace yoke {

class Random;

/// Changes an RGB image in place. Without a policy, it jitters the colours by the `hsv_` limits.
void apply_policy(const Augmentation& augmentation, Random& random, cv::Mat& image);

}  // namespace yoke
