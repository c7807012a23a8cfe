#pragma once

#include <doctest/doctest.h>
#include <opencv2/core.hpp>

namespace yoke {

inline cv::Mat noise_image(cv::Size size, int type = CV_8UC3) {
  cv::Mat image(size, type);
  cv::RNG(size.area()).fill(image, cv::RNG::UNIFORM, 0, image.depth() == CV_8U ? 256 : 65536);
  return image;
}

inline double largest_difference(const cv::Mat& a, const cv::Mat& b) {
  REQUIRE(a.size() == b.size());
  return cv::norm(a, b, cv::NORM_INF);
}

}  // namespace yoke
