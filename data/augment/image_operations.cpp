#include "data/augment/image_operations.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <numeric>

namespace yoke {
namespace {

constexpr int byte_levels = 256;
/// The weights of red, green and blue in an image's grey.
const cv::Vec3d luma_weights(0.299, 0.587, 0.114);

/// Replaces each value by `map(channel, value)`.
template <class Map>
void map_levels(cv::Mat& image, const Map& map) {
  cv::Mat_<cv::Vec3b> table(1, byte_levels);
  for (int level = 0; level < byte_levels; ++level) {
    for (int channel = 0; channel < 3; ++channel)
      table(level)[channel] = cv::saturate_cast<uint8_t>(map(channel, level));
  }
  cv::LUT(image, table, image);
}

/// For each channel and level, how many pixels have a lower level. One more entry has the total.
std::array<std::array<int, byte_levels + 1>, 3> counts_below(const cv::Mat& image) {
  std::array<std::array<int, byte_levels + 1>, 3> counts{};
  for (int y = 0; y < image.rows; ++y) {
    const auto* row = image.ptr<cv::Vec3b>(y);
    for (int x = 0; x < image.cols; ++x) {
      for (int channel = 0; channel < 3; ++channel) ++counts[channel][row[x][channel] + 1];
    }
  }
  for (auto& channel : counts) std::partial_sum(channel.begin(), channel.end(), channel.begin());
  return counts;
}

/// Spreads each channel's levels over the whole range: evenly by their values, or by their ranks.
void spread_levels(cv::Mat& image, bool by_rank) {
  const auto counts = counts_below(image);
  map_levels(image, [&](int channel, int level) -> double {
    const auto& below = counts[channel];
    const auto lowest = std::ranges::upper_bound(below, 0) - below.begin() - 1;
    const auto highest = std::ranges::lower_bound(below, below.back()) - below.begin() - 1;
    if (lowest == highest) return level;
    return by_rank ? 255.0 * below[level] / below[highest]
                   : 255.0 * static_cast<double>(level - lowest) / static_cast<double>(highest - lowest);
  });
}

void warp_image(cv::Mat& image, const cv::Matx23d& to_result) {
  cv::warpAffine(image.clone(), image, to_result, image.size());
}

void translate_image(cv::Mat& image, const cv::Point& shift) {
  const cv::Rect frame({}, image.size());
  const cv::Rect shown = (frame + shift) & frame;
  const cv::Mat before = image.clone();
  image.setTo(cv::Scalar::all(0));
  if (!shown.empty()) before(shown - shift).copyTo(image(shown));
}

void scale_saturation(cv::Mat& image, double factor) {
  const cv::Matx33d to_grey = cv::Vec3d::all(1) * luma_weights.t();
  cv::transform(image, image, factor * cv::Matx33d::eye() + (1 - factor) * to_grey);
}

void scale_sharpness(cv::Mat& image, double factor) {
  // Pillow's smoothing filter, blended with the image itself.
  cv::Matx33d kernel = cv::Matx33d(1, 1, 1, 1, 5, 1, 1, 1, 1) * ((1 - factor) / 13);
  kernel(1, 1) += factor;
  cv::filter2D(image.clone(), image, -1, kernel);
}

void shift_hue(cv::Mat& image, double turns) {
  cv::Mat hsv;
  cv::cvtColor(image, hsv, cv::COLOR_RGB2HSV_FULL);
  const int shift = cvRound(turns * byte_levels);
  map_levels(hsv, [&](int channel, int level) { return channel == 0 ? (level + shift) & 255 : level; });
  cv::cvtColor(hsv, image, cv::COLOR_HSV2RGB_FULL);
}

}  // namespace

void apply_operation(ImageOperation operation, double amount, cv::Mat& image) {
  using enum ImageOperation;
  const auto whole = static_cast<int>(amount);
  switch (operation) {
    case identity:
      return;
    case shear_x:
      return warp_image(image, {1, amount, 0, 0, 1, 0});
    case shear_y:
      return warp_image(image, {1, 0, 0, amount, 1, 0});
    case translate_x:
      return translate_image(image, {whole, 0});
    case translate_y:
      return translate_image(image, {0, whole});
    case rotate:
      return warp_image(image,
                        cv::getRotationMatrix2D_(cv::Point2f(image.size() - cv::Size(1, 1)) / 2, amount, 1));
    case brightness:
      return image.convertTo(image, -1, amount);
    case saturation:
      return scale_saturation(image, amount);
    case contrast: {
      const cv::Scalar means = cv::mean(image);
      const double grey = luma_weights.dot({means[0], means[1], means[2]});
      return map_levels(image, [&](int /*channel*/, int level) { return grey + amount * (level - grey); });
    }
    case sharpness:
      return scale_sharpness(image, amount);
    case posterize:
      return map_levels(image, [&](int /*channel*/, int level) { return level & (0xff00 >> whole); });
    case solarize:
      return map_levels(image,
                        [&](int /*channel*/, int level) { return level < amount ? level : 255 - level; });
    case autocontrast:
    case equalize:
      return spread_levels(image, operation == equalize);
    case invert:
      return cv::bitwise_not(image, image);
    case hue:
      return shift_hue(image, amount);
  }
}

}  // namespace yoke
