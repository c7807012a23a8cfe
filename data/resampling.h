// Resizing as Pillow and torchvision do it, which is what classifiers are trained on. OpenCV's bilinear
// filter reads only four pixels however far it shrinks an image, and so keeps noise and aliases fine
// patterns.
#pragma once

#include <opencv2/core/mat.hpp>

namespace yoke {

/// Fills `result` with the `region` of `image`, which is in its pixels and need not lie on their edges. The
/// filter is a triangle that widens as the image shrinks, and reads pixels just outside the region too. Both
/// images have bytes, in the same number of channels: four at most. Or both are stacks.
void resize_antialiased(const cv::Mat& image, const cv::Rect2d& region, cv::Mat& result);

}  // namespace yoke
