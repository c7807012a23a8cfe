// The loops over pixels, in the widest vectors that the CPU has. A row holds each pixel as R | G << 8 | B
// << 16.
#pragma once

#include <array>
#include <cstdint>

namespace yoke {

/// How many pixels past its end a row must have room for.
constexpr int row_slack = 64;

/// RGB bytes that hold the pixels from (left, top) to (right, bottom) of an image.
struct RowSource {
  const uint8_t* pixels;
  int stride, left, top, right, bottom;
};

/// Pixel x of a row shows the source at (u / w, v / w), where (u, v, w) is `start + x * step`.
struct RowPath {
  std::array<float, 3> start, step;
  /// About how much further on in the source a later row will read, for prefetching.
  int bytes_ahead = 0;
};

/// Factors for hue, saturation and value.
using ColourGains = std::array<float, 3>;

/// Interpolates bilinearly, and repeats the source's edges.
void sample_row(const RowSource& source, const RowPath& path, int begin, int end, uint32_t* row);
/// Mixup: replaces `row` by a weighted mean of the two. `other_weight` is in 256ths.
void blend_rows(uint32_t* row, const uint32_t* other, int count, int other_weight);
/// Multiplies hue, saturation and value by the gains, and rounds as OpenCV's 8-bit HSV does.
void shift_colours(uint32_t* row, int count, const ColourGains& gains);
/// Writes three bytes for each pixel.
void pack_row(const uint32_t* row, int count, uint8_t* rgb);

}  // namespace yoke
