#include "tasks/segment/mask_decoding.h"

#include <opencv2/core/hal/intrin.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace yoke {
namespace {

/// How the cells of a mask that lie in a box read the prototypes, along one axis.
struct DecodedAxis {
  /// The centre of cell i lies at `offset + i * step`, counted between the centres of the prototypes' pixels.
  double offset, step;
  /// The cells.
  int begin, end;
  /// The prototypes' pixels that they read.
  int first, last;

  struct Cells {
    int count;
    double start, side;
  };
  DecodedAxis(Cells source, Cells target, double low, double high)
      : offset((target.start + target.side / 2 - source.start) / source.side - 0.5),
        step(target.side / source.side) {
    const auto first_from = [&](double edge) {
      return static_cast<int>(
          std::clamp<double>(std::ceil((edge - target.start) / target.side), 0, target.count));
    };
    begin = first_from(low);
    end = first_from(high);
    first = std::clamp(static_cast<int>(std::floor(position(begin))), 0, source.count - 1);
    last = std::clamp(static_cast<int>(std::ceil(position(end - 1))), first, source.count - 1);
  }

  double position(int cell) const { return offset + cell * step; }
  int pixels() const { return last - first + 1; }
  /// The first cell past a position, within the box.
  int first_past(double at) const {
    return std::clamp(static_cast<int>(std::floor((at - offset) / step)) + 1, begin, end);
  }
};

/// The logits of a row of `logits.size()` pixels.
void multiply_prototypes(std::span<const float> coefficients, const float* pixels, std::span<float> logits) {
  constexpr size_t lanes = 4;
  const size_t count = coefficients.size();
  size_t x = 0;
  // Four pixels at a time share the coefficients, and the adding up of their lanes.
  for (; count % lanes == 0 && x + lanes <= logits.size(); x += lanes) {
    const float* first = pixels + x * count;
    cv::v_float32x4 a = cv::v_setzero_f32();
    cv::v_float32x4 b = a;
    cv::v_float32x4 c = a;
    cv::v_float32x4 d = a;
    for (size_t i = 0; i < count; i += lanes) {
      const cv::v_float32x4 factors = cv::v_load(&coefficients[i]);
      a = cv::v_muladd(factors, cv::v_load(first + i), a);
      b = cv::v_muladd(factors, cv::v_load(first + count + i), b);
      c = cv::v_muladd(factors, cv::v_load(first + 2 * count + i), c);
      d = cv::v_muladd(factors, cv::v_load(first + 3 * count + i), d);
    }
    cv::v_store(&logits[x], cv::v_reduce_sum4(a, b, c, d));
  }
  for (; x < logits.size(); ++x)
    logits[x] = std::inner_product(coefficients.begin(), coefficients.end(), pixels + x * count, 0.0F);
}

/// Between two pixels the logit is linear, so a run ends exactly where that line crosses zero.
void add_positive_runs(std::span<const float> logits, const DecodedAxis& across, int row, Mask& mask) {
  const auto add_run = [&](int begin, int end) {
    if (begin >= end) return;
    const bool continues = !mask.runs.empty() && mask.runs.back().row == row && mask.runs.back().end >= begin;
    if (!continues) mask.runs.push_back({row, begin, end});
    mask.runs.back().end = end;
  };
  bool is_inside = logits[0] > 0;
  int begin = across.begin;
  for (size_t i = 1; i < logits.size(); ++i) {
    if ((logits[i] > 0) == is_inside) continue;
    const double fraction =
        static_cast<double>(logits[i - 1]) / (static_cast<double>(logits[i - 1]) - logits[i]);
    // A logit of exactly zero is outside, and one that is not finite must not reach the cast.
    const double within = fraction >= 0 ? std::min(fraction, is_inside ? 1 - 1e-9 : 1.0) : 0;
    const int cell = across.first_past(across.first + static_cast<double>(i - 1) + within);
    if (is_inside) add_run(begin, cell);
    begin = cell;
    is_inside = !is_inside;
  }
  if (is_inside) add_run(begin, across.end);
}

}  // namespace

MaskGrid grid_of(const Prototypes& prototypes) {
  return MaskGrid::over(prototypes.width * prototypes.stride, prototypes.height * prototypes.stride,
                        prototypes.stride);
}

Mask decode_mask(std::span<const float> coefficients, const Prototypes& prototypes, const MaskGrid& source,
                 const BoundingBox& box, const MaskGrid& grid) {
  Mask mask{grid};
  if (!(box.width() > 0 && box.height() > 0)) return mask;
  const DecodedAxis across({source.columns, source.left, source.cell_width},
                           {grid.columns, grid.left, grid.cell_width}, box.left, box.right);
  const DecodedAxis down({source.rows, source.top, source.cell_height},
                         {grid.rows, grid.top, grid.cell_height}, box.top, box.bottom);
  if (across.begin >= across.end || down.begin >= down.end) return mask;

  const size_t width = across.pixels();
  std::vector<float> logits(width * down.pixels());
  const auto line = [&](int y) { return std::span(logits).subspan((y - down.first) * width, width); };
  for (int y = down.first; y <= down.last; ++y) {
    const size_t pixel = static_cast<size_t>(y) * prototypes.width + across.first;
    multiply_prototypes(coefficients, &prototypes.values[pixel * coefficients.size()], line(y));
  }

  std::vector<float> blend(width);
  for (int row = down.begin; row < down.end; ++row) {
    const double at = std::clamp<double>(down.position(row), down.first, down.last);
    const auto y = static_cast<int>(at);
    const auto weight = static_cast<float>(at - y);
    if (weight > 0) {
      std::ranges::transform(line(y), line(y + 1), blend.begin(),
                             [=](float upper, float lower) { return upper + (lower - upper) * weight; });
    }
    add_positive_runs(weight > 0 ? std::span(blend) : line(y), across, row, mask);
  }
  return mask;
}

}  // namespace yoke
