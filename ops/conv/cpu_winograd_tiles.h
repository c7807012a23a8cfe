// The tiles of a Winograd scheme, which cover the maps of a whole batch.
#pragma once

#include "engine/portable.h"
#include "ops/conv/cpu_prefetcher.h"
#include "ops/conv/cpu_winograd_transforms.h"
#include "ops/conv/op.h"

namespace yoke {

inline PixelGrid input_grid(const ConvShape& s) {
  return {static_cast<int>(s.height), static_cast<int>(s.width)};
}
inline PixelGrid output_grid(const ConvShape& s) {
  return {static_cast<int>(s.out_height()), static_cast<int>(s.out_width())};
}

namespace winograd {

/// A tile is 4x4 pixels of the convolution's output.
struct Tiles {
  int64_t images, down, across;

  explicit Tiles(const ConvShape& s)
      : images(s.images), down(ceil_div(s.out_height(), 4)), across(ceil_div(s.out_width(), 4)) {}
  int64_t count() const { return images * down * across; }

  /// Whether the transforms pay for themselves.
  static bool are_worthwhile(const ConvShape& s) {
    if (s.kernel_height != 3 || s.kernel_width != 3 || s.padding != 1 || s.side_padding != 1 || s.stride > 2)
      return false;
    const int64_t tiles = Tiles(s).count();
    const int64_t pixels = s.images * s.out_height() * s.out_width();
    const int64_t channels = std::min(s.in_channels, s.out_channels);
    if (s.stride == 1) return channels >= 12 && pixels >= 7 * tiles && tiles >= 12;
    return channels >= 16 && pixels >= 12 * tiles && tiles >= 24;
  }
};

/// A cell holds one transformed tile for one vector of channels, as [slot][lane]:
///
///     | slot 0: channels 0-7 | slot 1: channels 0-7 | ... | slot 35: channels 0-7 | padding |
///
/// The transforms are limited by memory, and this layout lets them write and read in order. The products jump
/// from cell to cell, but they are limited by arithmetic. A cell has an odd number of vectors, so that one
/// slot of successive cells falls into different cache sets.
template <class Scheme, class T>
constexpr int64_t cell_size = (Slots<Scheme>::count | 1) * Pack<T>::width;

/// An array of cells, by tile and by vector of channels.
template <class T>
struct Cells {
  T* data;
  /// The distances, in elements, to the next tile and to the next vector of channels.
  int64_t tile_step, vector_step;

  T* at(int64_t tile, int64_t channel) const {
    constexpr uint64_t width = Pack<T>::width;
    return data + tile * tile_step + channel / width * vector_step + channel % width;
  }
};

/// Finds the pixels of a map that each tile covers.
template <Footprint F, class T>
class TiledMap {
 public:
  using Pixels = std::array<T*, F.size * F.size>;

  TiledMap(const Tiles& tiles, Rows<T> rows, PixelGrid grid) : tiles_(tiles), rows_(rows), grid_(grid) {
    for (int i = 0; i < F.size * F.size; ++i)
      offsets_[i] = (int64_t{i / F.size} * grid.width + i % F.size) * rows.pitch;
  }

  /// A pointer to `channel` of each of the tile's pixels, row by row. Pixels beyond the map get `outside`.
  Pixels pixels(int64_t tile, int64_t channel, T* outside) const {
    const auto [image, top, left] = corner(tile);
    const int64_t start = grid_.row(image, top, left) * rows_.pitch + channel;
    Pixels result;
    if (top >= 0 && left >= 0 && top + F.size <= grid_.height && left + F.size <= grid_.width) {
      for (size_t i = 0; i < result.size(); ++i) result[i] = rows_.data + (start + offsets_[i]);
      return result;
    }
    for (int y = top, i = 0; y < top + F.size; ++y) {
      for (int x = left; x < left + F.size; ++x, ++i) {
        result[i] = y >= 0 && y < grid_.height && x >= 0 && x < grid_.width
                        ? rows_.data + (start + offsets_[i])
                        : outside;
      }
    }
    return result;
  }

  /// Queues the pixels of up to `most` tiles from `first` on, and `channels` from `channel` on.
  void queue_prefetch(int64_t first, int64_t most, int64_t channel, int64_t channels,
                      Prefetcher& prefetcher) const {
    const int64_t end = std::min(first + most, tiles_.count());
    for (int64_t tile = first; tile < end; tile += tiles_.across - tile % tiles_.across) {
      const auto [image, top, left] = corner(tile);
      const int64_t columns = std::min<int64_t>(F.step * (end - tile), grid_.width - left - F.lead);
      for (int y = std::max(top, 0); y < std::min(top + F.size, grid_.height); ++y) {
        prefetcher.add<std::remove_const_t<T>>(
            {rows_[grid_.row(image, y, left + F.lead)] + channel, rows_.pitch}, columns, channels);
      }
    }
  }

  /// Transforms `count` tiles, from `first` on, into `cells`. Channels are written in whole
  /// vectors. `zeros` has at least `channels` of them.
  template <class Scheme, auto Transform, class U>
  [[gnu::flatten]] void load(int64_t first, int64_t count, int64_t channel, int64_t channels, T* zeros,
                             Cells<U> cells) const {
    for (int64_t tile = 0; tile < count; ++tile) {
      const Pixels from = pixels(first + tile, channel, zeros);
      for_each_lanes<U>(channels, [&](auto lanes) {
        U* to = cells.at(tile, lanes.first);
        // The hardware's prefetcher cannot follow this many pixels at once.
        const int64_t next = lanes.first + Pack<U>::width;
        for (const T* pixel : from)
          __builtin_prefetch(pixel + (next < channels ? next : F.step * rows_.pitch));
        transform<Transform, F.size, Scheme::side>(
            [&](size_t i) { return lanes.load(from[i]); },
            [&](size_t i, Pack<U> value) {
              value.store(to + slots<Scheme>.of_position[i] * Pack<U>::width);
            });
      });
    }
  }

 private:
  PixelGrid::Pixel corner(int64_t tile) const {
    const auto [image, y, x] =
        PixelGrid{static_cast<int>(tiles_.down), static_cast<int>(tiles_.across)}.locate(tile);
    return {image, y * F.step - F.lead, x * F.step - F.lead};
  }

  Tiles tiles_;
  Rows<T> rows_;
  PixelGrid grid_;
  std::array<int64_t, F.size * F.size> offsets_;
};

}  // namespace winograd
}  // namespace yoke
