// Cuts a convolution into tiles of output pixels, and stages the input of each in cache.
//
// A tile's band is the input under it, with the padding written out. In a band every window is
// `kernel_height` contiguous runs at fixed distances, so the inner loops have no edge cases.
//
// This is the band of 2 x 4 outputs at the top left of a map, for a 3x3 filter:
//
//     0 0 0 0 0 0      Each symbol is one pixel with all its channels, and 0 is padding.
//     0 a a a . .      a, b and c are the three runs of the window of output (1, 1).
//     0 b b b . .      They lie `row_step` apart, and Windows::offsets gives the start of a.
//     0 c c c . .
#pragma once

#include <algorithm>
#include <array>

#include "engine/cpu/pack.h"
#include "engine/portable.h"
#include "ops/conv/cpu_prefetcher.h"
#include "ops/conv/op.h"

namespace yoke {

/// A window moved over a batch of images. Output rows are numbered through the whole batch, so that a
/// tile can span several small images.
struct Sweep {
  int64_t images, height, width;
  int64_t out_height, out_width;
  int64_t kernel_height, kernel_width, stride;
  int64_t pad_top, pad_left;

  static Sweep of(const ConvShape& s) {
    // A 1x1 convolution has no geometry, so the whole batch is one long row.
    if (s.is_pointwise()) {
      const int64_t pixels = s.images * s.height * s.width;
      return {.images = 1,
              .height = 1,
              .width = pixels,
              .out_height = 1,
              .out_width = pixels,
              .kernel_height = 1,
              .kernel_width = 1,
              .stride = 1,
              .pad_top = 0,
              .pad_left = 0};
    }
    return {.images = s.images,
            .height = s.height,
            .width = s.width,
            .out_height = s.out_height(),
            .out_width = s.out_width(),
            .kernel_height = s.kernel_height,
            .kernel_width = s.kernel_width,
            .stride = s.stride,
            .pad_top = s.padding,
            .pad_left = s.side_padding};
  }

  int64_t out_rows() const { return images * out_height; }
  /// The padded input pixels under this many adjacent outputs.
  int64_t span_down(int64_t outputs) const { return (outputs - 1) * stride + kernel_height; }
  int64_t span_across(int64_t outputs) const { return (outputs - 1) * stride + kernel_width; }
  /// Where the windows of an output row begin, in the stack of padded images.
  int64_t padded_row(int64_t out_row) const {
    return out_row / out_height * span_down(out_height) + out_row % out_height * stride;
  }
};

/// A rectangle of output pixels.
struct Tile {
  int64_t row, rows, column, columns;

  int64_t pixels() const { return rows * columns; }
};

class Tiling {
 public:
  static constexpr int64_t max_pixels = 768;

  Tiling() = default;
  /// Tiles of at most `pixels`, as even as the sweep allows.
  Tiling(const Sweep& sweep, int64_t pixels) : sweep_(sweep) {
    // Squarer tiles stage fewer pixels twice, but short runs are slow to fetch from memory.
    const int64_t widest =
        sweep.kernel_height > 1 ? std::min(pixels, std::max<int64_t>(48, pixels / 6)) : pixels;
    columns_ = even_piece(sweep.out_width, widest);
    rows_ = even_piece(sweep.out_rows(), pixels / columns_);
  }

  const Sweep& sweep() const { return sweep_; }
  int64_t count() const { return ceil_div(sweep_.out_rows(), rows_) * across(); }
  int64_t tile_pixels() const { return rows_ * columns_; }
  Tile operator[](int64_t index) const {
    const int64_t row = index / across() * rows_;
    const int64_t column = index % across() * columns_;
    return {.row = row,
            .rows = std::min(rows_, sweep_.out_rows() - row),
            .column = column,
            .columns = std::min(columns_, sweep_.out_width - column)};
  }

  /// The most pixels in any tile's band.
  int64_t band_pixels() const {
    const int64_t image_ends = ceil_div(rows_ - 1, sweep_.out_height);
    const int64_t gap = std::max<int64_t>(0, sweep_.kernel_height - sweep_.stride);
    return (sweep_.span_down(rows_) + image_ends * gap) * sweep_.span_across(columns_);
  }

 private:
  static int64_t even_piece(int64_t total, int64_t most) { return ceil_div(total, ceil_div(total, most)); }
  int64_t across() const { return ceil_div(sweep_.out_width, columns_); }

  Sweep sweep_{};
  int64_t rows_ = 1, columns_ = 1;
};

/// The windows of one tile: run `i` of pixel `p` starts at `data + offsets[p] + i * row_step`.
template <class T>
struct PatchWindows {
  const T* data;
  int64_t row_step;
  std::array<int64_t, Tiling::max_pixels> offsets;
};

template <class T>
void copy_pixels(Rows<const T> from, Rows<T> to, int64_t pixels, int64_t channels) {
  if (from.pitch == channels && to.pitch == channels) {
    channels *= pixels;
    pixels = 1;
  }
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for_each_lanes<T>(channels, [&](auto lanes) { lanes.store(to[pixel], lanes.load(from[pixel])); });
  }
}

inline void transpose_4x4(Rows<const float> from, Rows<float> to) {
  const hn::FixedTag<float, 4> four;
  const auto row = [&](int i) { return hn::LoadU(four, from[i]); };
  const auto left_even = hn::InterleaveLower(four, row(0), row(2));
  const auto left_odd = hn::InterleaveLower(four, row(1), row(3));
  const auto right_even = hn::InterleaveUpper(four, row(0), row(2));
  const auto right_odd = hn::InterleaveUpper(four, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(four, left_even, left_odd), four, to[0]);
  hn::StoreU(hn::InterleaveUpper(four, left_even, left_odd), four, to[1]);
  hn::StoreU(hn::InterleaveLower(four, right_even, right_odd), four, to[2]);
  hn::StoreU(hn::InterleaveUpper(four, right_even, right_odd), four, to[3]);
}

/// to[j][i] = from[i][j], a few rows at a time so that they stay in cache.
template <class T>
void transpose(Rows<const T> from, Rows<T> to, int64_t rows, int64_t columns) {
  constexpr int64_t side = 16;
  for (int64_t top = 0; top < rows; top += side) {
    const int64_t bottom = std::min(rows, top + side);
    int64_t j = 0;
    if constexpr (std::is_same_v<T, float>) {
      for (; j + 4 <= columns && (bottom - top) % 4 == 0; j += 4) {
        for (int64_t i = top; i < bottom; i += 4)
          transpose_4x4({from[i] + j, from.pitch}, {to[j] + i, to.pitch});
      }
    }
    for (; j < columns; ++j) {
      for (int64_t i = top; i < bottom; ++i) to[j][i] = from[i][j];
    }
  }
}

/// Where a tile's band lies: its padded rows, and its columns, of which `begin` to `end` are inside the map.
struct Band {
  Sweep sweep;
  int64_t top, bottom, left, columns, begin, end;

  Band(const Sweep& swept, const Tile& tile)
      : sweep(swept),
        top(sweep.padded_row(tile.row)),
        bottom(sweep.padded_row(tile.row + tile.rows - 1) + sweep.kernel_height),
        left(tile.column * sweep.stride - sweep.pad_left),
        columns(sweep.span_across(tile.columns)),
        begin(std::clamp<int64_t>(-left, 0, columns)),
        end(std::clamp(sweep.width - left, begin, columns)) {}

  /// The input pixel at column `begin` of a padded row; negative if the row is padding.
  int64_t first_pixel(int64_t row) const {
    const int64_t padded_height = sweep.span_down(sweep.out_height);
    const int64_t y = row % padded_height - sweep.pad_top;
    if (y < 0 || y >= sweep.height || begin == end) return -1;
    return (row / padded_height * sweep.height + y) * sweep.width + left + begin;
  }
};

template <class T>
void queue_prefetch(const Band& band, Rows<const T> input, int64_t channels, Prefetcher& prefetcher) {
  for (int64_t row = band.top; row < band.bottom; ++row) {
    const int64_t pixel = band.first_pixel(row);
    if (pixel >= 0) prefetcher.add<T>({input[pixel], input.pitch}, band.end - band.begin, channels);
  }
}

/// The distance between staged pixels. Where windows are one pixel wide, a gap keeps a power of two from
/// putting them all in a few cache sets.
inline int64_t staged_pitch(const Sweep& sweep, int64_t channels) {
  return sweep.kernel_width == 1 && channels > 32 ? round_up(channels, 32) + 16 : channels;
}

/// Locates one-pixel windows over a single row in the input itself, with no copy.
template <class T>
void locate_in_place(const Tile& tile, Rows<const T> input, PatchWindows<T>& windows) {
  windows.data = input[tile.column];
  windows.row_step = 0;
  for (int64_t pixel = 0; pixel < tile.columns; ++pixel) windows.offsets[pixel] = pixel * input.pitch;
}

/// Copies `channels` of the input under `tile` to `staged`, and locates the tile's windows there.
template <class T>
void stage_band(const Sweep& sweep, const Tile& tile, Rows<const T> input, int64_t channels, T* staged,
                PatchWindows<T>& windows) {
  const Band band(sweep, tile);
  windows.data = staged;
  const int64_t pitch = staged_pitch(sweep, channels);
  windows.row_step = band.columns * pitch;
  for (int64_t row = band.top; row < band.bottom; ++row) {
    const Rows<T> line{staged + (row - band.top) * windows.row_step, pitch};
    const int64_t first = band.first_pixel(row);
    std::fill(line[0], line[first < 0 ? band.columns : band.begin], T{0});
    if (first < 0) continue;
    copy_pixels<T>({input[first], input.pitch}, {line[band.begin], pitch}, band.end - band.begin, channels);
    std::fill(line[band.end], line[band.columns], T{0});
  }
  for (int64_t row = 0, pixel = 0; row < tile.rows; ++row) {
    const int64_t start = (sweep.padded_row(tile.row + row) - band.top) * windows.row_step;
    for (int64_t column = 0; column < tile.columns; ++column) {
      windows.offsets[pixel++] = start + column * sweep.stride * pitch;
    }
  }
}

}  // namespace yoke
