#include "data/resampling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

namespace yoke {
namespace {

/// The filter along one axis. Each pixel of the result is a weighted sum of `taps` consecutive source pixels.
struct ResamplingAxis {
  int taps;
  std::vector<int> first;
  /// [pixel of the result, tap]
  std::vector<float> weights;

  /// For `count` pixels that show `length` of the source's `size`, from `start` on.
  ResamplingAxis(double start, double length, int size, int count) : first(count) {
    const double step = length / count;
    const double radius = std::max(step, 1.0);
    taps = std::min(size, static_cast<int>(std::ceil(2 * radius)));
    weights.resize(static_cast<size_t>(count) * taps);
    for (int pixel = 0; pixel < count; ++pixel) {
      const double centre = start + (pixel + 0.5) * step - 0.5;
      first[pixel] = std::clamp(static_cast<int>(std::floor(centre - radius)) + 1, 0, size - taps);
      float* own = &weights[static_cast<size_t>(pixel) * taps];
      float total = 0;
      for (int tap = 0; tap < taps; ++tap) {
        own[tap] = static_cast<float>(std::max(0.0, radius - std::abs(first[pixel] + tap - centre)));
        total += own[tap];
      }
      for (int tap = 0; tap < taps; ++tap) own[tap] /= total;
    }
  }

  const float* weights_of(int pixel) const { return &weights[static_cast<size_t>(pixel) * taps]; }
};

/// The channels of one pixel, as one SIMD vector on every processor.
using PixelVector = float __attribute__((vector_size(16)));
constexpr int pixel_vector_lanes = 4;

void add_weighted_row(const uint8_t* __restrict bytes, float weight, int count, float* __restrict sums) {
  // At -O2, GCC makes SIMD code only of a loop that it knows to have no remainder.
  const int in_blocks = count & ~15;
  for (int i = 0; i < in_blocks; ++i) sums[i] += weight * static_cast<float>(bytes[i]);
  for (int i = in_blocks; i < count; ++i) sums[i] += weight * static_cast<float>(bytes[i]);
}

}  // namespace

// The vertical pass comes first. It reads the large image, and there it is a plain loop over a row's bytes.
void resize_antialiased(const cv::Mat& image, const cv::Rect2d& region, cv::Mat& result) {
  if (region.size() == cv::Size2d(result.size()) && region == cv::Rect2d(cv::Rect(region)))
    return image(cv::Rect(region)).copyTo(result);
  const ResamplingAxis across(region.x, region.width, image.cols, result.cols);
  const ResamplingAxis down(region.y, region.height, image.rows, result.rows);
  const ptrdiff_t channels = image.channels();
  const int left = across.first.front();
  const auto row_bytes = static_cast<int>((across.first.back() + across.taps - left) * channels);
  // With fewer than four channels, a pixel's vector reaches into the next pixel.
  std::vector<float> blended(row_bytes + pixel_vector_lanes);
  cv::Mat resized(1, result.cols + pixel_vector_lanes, CV_32FC(static_cast<int>(channels)));
  for (int y = 0; y < result.rows; ++y) {
    std::ranges::fill(blended, 0);
    for (int tap = 0; tap < down.taps; ++tap) {
      const float weight = down.weights_of(y)[tap];
      if (weight > 0)
        add_weighted_row(image.ptr(down.first[y] + tap, left), weight, row_bytes, blended.data());
    }
    for (int x = 0; x < result.cols; ++x) {
      const float* source = &blended[(across.first[x] - left) * channels];
      const float* weights = across.weights_of(x);
      PixelVector sum{};
      for (int tap = 0; tap < across.taps; ++tap) {
        PixelVector pixel;
        std::memcpy(&pixel, source + tap * channels, sizeof(pixel));
        sum += pixel * weights[tap];
      }
      std::memcpy(resized.ptr<float>() + x * channels, &sum, sizeof(sum));
    }
    resized.colRange(0, result.cols).convertTo(result.row(y), CV_8U);
  }
}

}  // namespace yoke
