#include "data/resampling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "data/stacks.h"
#include "engine/portable.h"

namespace yoke {
namespace {

/// Weights are fixed-point numbers with as many bits as Pillow's, so that halves round the same way.
constexpr int weight_bits = 22;
constexpr int32_t weighted_half = 1 << (weight_bits - 1);

/// The filter along one axis. Each pixel of the result is a weighted sum of `taps` consecutive source pixels.
struct ResamplingAxis {
  int taps;
  std::vector<int> first;
  /// [pixel of the result, tap]
  std::vector<int32_t> weights;

  /// For `count` pixels that show `length` of the source's `size`, from `start` on.
  ResamplingAxis(double start, double length, int size, int count) : first(count) {
    const double step = length / count;
    const double radius = std::max(step, 1.0);
    taps = std::min(size, static_cast<int>(std::ceil(2 * radius)));
    weights.resize(static_cast<size_t>(count) * taps);
    for (int pixel = 0; pixel < count; ++pixel) {
      const double centre = start + (pixel + 0.5) * step - 0.5;
      first[pixel] = std::clamp(static_cast<int>(std::floor(centre - radius)) + 1, 0, size - taps);
      const auto height = [&](int tap) {
        return std::max(0.0, radius - std::abs(first[pixel] + tap - centre));
      };
      double total = 0;
      for (int tap = 0; tap < taps; ++tap) total += height(tap);
      int32_t* own = &weights[static_cast<size_t>(pixel) * taps];
      for (int tap = 0; tap < taps; ++tap) own[tap] = cvRound(height(tap) / total * (1 << weight_bits));
    }
  }

  const int32_t* weights_of(int pixel) const { return &weights[static_cast<size_t>(pixel) * taps]; }
};

/// The channels of one pixel, as one SIMD vector on every processor.
using PixelVector = int32_t __attribute__((vector_size(16)));
constexpr int pixel_vector_lanes = 4;

/// At -O2, GCC makes SIMD code only of a loop that it knows to have no remainder and no overlap.
template <class Body>
[[gnu::always_inline]] inline void for_each_in_blocks(int count, const Body& body) {
  const int in_blocks = count & ~15;
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int i = 0; i < in_blocks; ++i) body(i);
  for (int i = in_blocks; i < count; ++i) body(i);
}

void widen_row(const uint8_t* bytes, int count, int32_t* values) {
  for_each_in_blocks(count, [=](int i) { values[i] = bytes[i]; });
}

void add_weighted_row(const uint8_t* bytes, int32_t weight, int count, int32_t* sums) {
  for_each_in_blocks(count, [=](int i) { sums[i] += weight * bytes[i]; });
}

/// Sums start at a half, so this rounds them.
void truncate_row(const int32_t* sums, int count, uint8_t* bytes) {
  for_each_in_blocks(count, [=](int i) { bytes[i] = static_cast<uint8_t>(sums[i] >> weight_bits); });
}

cv::Mat resize_across(const cv::Mat& image, const ResamplingAxis& axis) {
  // So many rows at once share the weights, and give the processor independent sums to work on.
  constexpr int band = 8;
  cv::Mat result(image.rows, static_cast<int>(axis.first.size()), image.type());
  const int channels = image.channels();
  const int left = axis.first.front();
  const int source_bytes = (axis.first.back() + axis.taps - left) * channels;
  // With fewer than four channels, a pixel's vector reaches into the next pixel.
  cv::Mat_<int32_t> sources(band, source_bytes + pixel_vector_lanes, int32_t{0});
  cv::Mat_<int32_t> resized(band, result.cols * channels + pixel_vector_lanes);
  const ptrdiff_t source_pitch = sources.cols;
  const ptrdiff_t resized_pitch = resized.cols;
  for (int top = 0; top < image.rows; top += band) {
    const int rows = std::min(band, image.rows - top);
    for (int row = 0; row < rows; ++row) widen_row(image.ptr(top + row, left), source_bytes, sources[row]);
    for (int x = 0; x < result.cols; ++x) {
      const int32_t* values = sources[0] + ptrdiff_t{axis.first[x] - left} * channels;
      const int32_t* weights = axis.weights_of(x);
      PixelVector sums[band];
      YOKE_UNROLL
      for (PixelVector& sum : sums) sum = PixelVector{} + weighted_half;
      for (int tap = 0; tap < axis.taps; ++tap, values += channels) {
        YOKE_UNROLL
        for (int row = 0; row < band; ++row) {
          PixelVector pixel;
          std::memcpy(&pixel, values + row * source_pitch, sizeof(pixel));
          sums[row] += pixel * weights[tap];
        }
      }
      int32_t* place = resized[0] + ptrdiff_t{x} * channels;
      YOKE_UNROLL
      for (int row = 0; row < band; ++row)
        std::memcpy(place + row * resized_pitch, &sums[row], sizeof(PixelVector));
    }
    for (int row = 0; row < rows; ++row)
      truncate_row(resized[row], result.cols * channels, result.ptr(top + row));
  }
  return result;
}

/// A stack is not rounded between the two passes, so the quicker order will do.
void resize_stack(const cv::Mat& stack, const ResamplingAxis& across, const ResamplingAxis& down,
                  cv::Mat& result) {
  const int channels = stack.channels();
  const int left = across.first.front();
  std::vector<float> row(static_cast<size_t>(across.first.back() + across.taps - left) * channels);
  float* sums = row.data();
  constexpr float unit = 1.0F / (1 << weight_bits);
  for (int y = 0; y < result.rows; ++y) {
    std::ranges::fill(row, 0.0F);
    for (int tap = 0; tap < down.taps; ++tap) {
      const auto* from = stack.ptr<uint16_t>(down.first[y] + tap, left);
      const float weight = unit * static_cast<float>(down.weights_of(y)[tap]);
      for_each_in_blocks(static_cast<int>(row.size()), [=](int i) { sums[i] += weight * from[i]; });
    }
    auto* to = result.ptr<uint16_t>(y);
    for (int x = 0; x < result.cols; ++x) {
      const float* first = sums + ptrdiff_t{across.first[x] - left} * channels;
      const int32_t* weights = across.weights_of(x);
      for (int channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (int tap = 0; tap < across.taps; ++tap)
          sum += static_cast<float>(weights[tap]) * first[tap * channels + channel];
        *to++ = cv::saturate_cast<uint16_t>(unit * sum);
      }
    }
  }
}

}  // namespace

// The vertical pass first would be quicker. But Pillow rounds to bytes after its horizontal pass, and another
// order moves a classifier's probabilities in their third digit.
void resize_antialiased(const cv::Mat& image, const cv::Rect2d& region, cv::Mat& result) {
  if (region.size() == cv::Size2d(result.size()) && region == cv::Rect2d(cv::Rect(region)))
    return image(cv::Rect(region)).copyTo(result);
  const ResamplingAxis down(region.y, region.height, image.rows, result.rows);
  if (is_stack(image))
    return resize_stack(image, {region.x, region.width, image.cols, result.cols}, down, result);
  const int top = down.first.front();
  const cv::Mat narrow = resize_across(image.rowRange(top, down.first.back() + down.taps),
                                       {region.x, region.width, image.cols, result.cols});
  const int row_bytes = result.cols * result.channels();
  std::vector<int32_t> sums(row_bytes);
  for (int y = 0; y < result.rows; ++y) {
    std::ranges::fill(sums, weighted_half);
    for (int tap = 0; tap < down.taps; ++tap)
      add_weighted_row(narrow.ptr(down.first[y] - top + tap), down.weights_of(y)[tap], row_bytes,
                       sums.data());
    truncate_row(sums.data(), row_bytes, result.ptr(y));
  }
}

}  // namespace yoke
