#include "data/augment/random_crop.h"

#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

#include "data/augment/auto_augment.h"
#include "data/resampling.h"
#include "data/stacks.h"
#include "engine/random.h"

namespace yoke {
namespace {

constexpr double widest_crop_aspect = 4.0 / 3;

struct RegionLimits {
  /// As fractions of the image's.
  double least_area, most_area;
  /// Width over height.
  double least_aspect, most_aspect;
};

/// Nothing if ten draws in a row do not fit into the image.
std::optional<cv::Rect2d> random_region(cv::Size2d image, const RegionLimits& limits, Random& random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = image.area() * random.uniform(limits.least_area, limits.most_area);
    const double aspect =
        std::exp(random.uniform(std::log(limits.least_aspect), std::log(limits.most_aspect)));
    const cv::Size2d size(std::sqrt(area * aspect), std::sqrt(area / aspect));
    if (size.width > image.width || size.height > image.height) continue;
    const double x = random.uniform(0, image.width - size.width);
    return cv::Rect2d({x, random.uniform(0, image.height - size.height)}, size);
  }
  return std::nullopt;
}

/// Random erasing (Zhong et al., 2020).
void erase_patch(cv::Mat& image, Random& random) {
  if (const auto patch = random_region(image.size(), {0.02, 0.33, 0.3, 3.3}, random))
    fill_channels(image(cv::Rect(*patch) & cv::Rect({}, image.size())), 0);
}

}  // namespace

cv::Rect2d random_crop_region(cv::Size2d image, double least_area, double most_area, Random& random) {
  if (const auto region =
          random_region(image, {least_area, most_area, 1 / widest_crop_aspect, widest_crop_aspect}, random))
    return *region;
  const cv::Size2d size(std::min(image.width, image.height * widest_crop_aspect),
                        std::min(image.height, image.width * widest_crop_aspect));
  return {cv::Point2d(image - size) / 2, size};
}

void render_random_crop(const ImageStore& images, int example, const Augmentation& augmentation,
                        Random& random, cv::Mat& image) {
  const cv::Mat whole = images.patch(example).pixels;
  const auto [least_area, most_area] =
      augmentation.zoom_range.value_or(std::pair(1 - augmentation.scale, 1.0));
  resize_antialiased(whole, random_crop_region(whole.size(), least_area, most_area, random), image);
  if (random.chance(augmentation.fliplr)) cv::flip(image, image, 1);
  if (random.chance(augmentation.flipud)) cv::flip(image, image, 0);
  if (!is_stack(image)) apply_policy(augmentation, random, image);
  if (random.chance(augmentation.erasing)) erase_patch(image, random);
}

}  // namespace yoke
