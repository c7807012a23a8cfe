// The training samples of a classifier: a random crop, flips, a policy of operations, and an erased patch.
#pragma once

#include <opencv2/core/mat.hpp>

#include "data/augmentation.h"
#include "data/images.h"

namespace yoke {

class Random;

/// A part of an image of this size, with between these fractions of its area, and an aspect ratio from 3/4
/// to 4/3.
cv::Rect2d random_crop_region(cv::Size2d image, double least_area, double most_area, Random& random);

/// Fills `image` with an augmented sample of the example. It may throw ImageLost.
void render_random_crop(const ImageStore& images, int example, const Augmentation& augmentation,
                        Random& random, cv::Mat& image);

}  // namespace yoke
