#include "data/augment/stack_rows.h"

#include <opencv2/core.hpp>
#include <opencv2/core/hal/intrin.hpp>

namespace yoke {
namespace {

/// Four channels of a pixel. Where it has fewer left, the lanes reach into the next pixel.
using FourChannels = cv::v_float32x4;

FourChannels load_four_channels(const uint8_t* bytes) {
  return cv::v_cvt_f32(cv::v_reinterpret_as_s32(cv::v_load_expand(reinterpret_cast<const uint16_t*>(bytes))));
}

FourChannels channels_between(const FourChannels& from, const FourChannels& to, const FourChannels& weight) {
  return cv::v_muladd(to - from, weight, from);
}

/// Unlike `std::clamp`, it also keeps NaN within the limits.
float within_source(float value, int first, int last) {
  const float from_first = value > static_cast<float>(first) ? value : static_cast<float>(first);
  return from_first < static_cast<float>(last) ? from_first : static_cast<float>(last);
}

}  // namespace

void sample_stack_row(const RowSource& source, int channels, const RowPath& path, int begin, int end,
                      uint16_t* row) {
  const ptrdiff_t pixel_bytes = 2 * ptrdiff_t{channels};
  for (int x = begin; x < end; ++x) {
    const auto along = [&](int axis) { return path.start[axis] + static_cast<float>(x) * path.step[axis]; };
    const float scale = 1 / along(2);
    const float u = within_source(along(0) * scale, source.left, source.right);
    const float v = within_source(along(1) * scale, source.top, source.bottom);
    const auto left = static_cast<int>(u);
    const auto top = static_cast<int>(v);
    const FourChannels across = cv::v_setall_f32(u - static_cast<float>(left));
    const FourChannels down = cv::v_setall_f32(v - static_cast<float>(top));
    const ptrdiff_t right = left < source.right ? pixel_bytes : 0;
    const ptrdiff_t below = top < source.bottom ? source.stride : 0;
    const uint8_t* pixel =
        source.pixels + ptrdiff_t{top - source.top} * source.stride + (left - source.left) * pixel_bytes;
    uint16_t* to = row + ptrdiff_t{x} * channels;
    for (ptrdiff_t channel = 0; channel < channels; channel += 4) {
      const uint8_t* from = pixel + 2 * channel;
      const FourChannels upper =
          channels_between(load_four_channels(from), load_four_channels(from + right), across);
      const FourChannels lower = channels_between(load_four_channels(from + below),
                                                  load_four_channels(from + below + right), across);
      cv::v_pack_u_store(to + channel, cv::v_round(channels_between(upper, lower, down)));
    }
  }
}

void blend_stack_rows(uint16_t* row, const uint16_t* other, int count, double other_weight) {
  const cv::Mat own(1, count, CV_16U, row);
  cv::addWeighted(own, 1 - other_weight, cv::Mat(1, count, CV_16U, const_cast<uint16_t*>(other)),
                  other_weight, 0, own);
}

}  // namespace yoke
