// How the kernels of narrow convolutions walk over tiles of pixels, and bring them into shared memory.
#pragma once

#include "engine/cuda/tensor_core.cuh"
#include "engine/kernel.h"

namespace yoke::narrow {

/// A line of a tile is one side of a tensor core's matrix.
constexpr int tile_height = 8;
constexpr int tile_width = 16;
/// The channels in 16 bytes, which always move together.
constexpr int chunk = 8;
/// Grids are sized for an H100 and depend on the shape alone, so that sums are the same on every card.
constexpr int multiprocessors = 132;

/// Divides numbers below 4,096 by one below 256, with a multiplication.
struct SmallDivisor {
  int value, reciprocal;

  explicit SmallDivisor(int divisor) : value(divisor), reciprocal((1 << 20) / divisor + 1) {}
  __device__ int divide(int number) const {
    return static_cast<int>(static_cast<unsigned>(number) * static_cast<unsigned>(reciprocal) >> 20);
  }
};

struct Tile {
  int image, top, left;
};

struct Tiling {
  int down, across, count;

  Tiling(int64_t images, int64_t height, int64_t width)
      : down(static_cast<int>(ceil_div(height, tile_height))),
        across(static_cast<int>(ceil_div(width, tile_width))),
        count(static_cast<int>(images) * down * across) {}

  /// The fewest blocks that need no more rounds than `most` would.
  unsigned blocks(int64_t most) const {
    return static_cast<unsigned>(ceil_div(count, ceil_div(count, most)));
  }

  /// Calls `use(tile, buffer)` for each of the block's tiles. Meanwhile the copies that `load(tile, buffer)`
  /// has started for the next tile fill the other of two buffers.
  template <class Load, class Use>
  __device__ void for_each(const Load& load, const Use& use) const {
    const auto locate = [&](int index) {
      const int line = index / across;
      return Tile{line / down, line % down * tile_height, index % across * tile_width};
    };
    const auto step = static_cast<int>(gridDim.x);
    Tile next = locate(static_cast<int>(blockIdx.x));
    load(next, 0);
    commit_copies();
    for (int index = static_cast<int>(blockIdx.x), buffer = 0; index < count; index += step, buffer ^= 1) {
      const Tile tile = next;
      next = locate(index + step);
      if (index + step < count) load(next, buffer ^ 1);
      commit_copies();
      await_earlier_copies();
      __syncthreads();
      use(tile, buffer);
      __syncthreads();
    }
  }
};

/// The pixels of a map that one tile reads, and their layout in shared memory.
///
/// A tensor core's load takes a chunk from each of eight pixels. They lie in different banks if the pixels
/// are an odd number of chunks apart. At stride 2 the even columns of a line come first, to keep that so.
struct Patch {
  int map_height, map_width, map_channels;
  /// The stride, as a shift.
  int shift;
  /// Where the patch of the tile at the origin starts. It is negative in the padding.
  int top, left;
  int height;
  SmallDivisor width, chunks;
  /// In elements.
  int pixel_pitch, parity_pitch, line_pitch;

  /// Each pixel of the tile reads a window of the map, of which the patch holds `channels`.
  Patch(const Shape& map, int channels, int stride, int first_line, int first_column, int window_height,
        int window_width)
      : map_height(static_cast<int>(map[1])),
        map_width(static_cast<int>(map[2])),
        map_channels(static_cast<int>(map[3])),
        shift(stride - 1),
        top(first_line),
        left(first_column),
        height((tile_height - 1) * stride + window_height),
        width((tile_width - 1) * stride + window_width),
        chunks(channels / chunk),
        pixel_pitch((chunks.value | 1) * chunk),
        parity_pitch(static_cast<int>(ceil_div(width.value, stride)) * pixel_pitch),
        line_pitch(parity_pitch * stride) {}

  YOKE_HD int elements() const { return height * line_pitch; }
  YOKE_HD int offset(int line, int column) const {
    return line * line_pitch + (column & shift) * parity_pitch + (column >> shift) * pixel_pitch;
  }
  /// Of the window of a tile's pixel. The offset of a tap can be added to it.
  __device__ int window(int line, int column) const {
    return (line << shift) * line_pitch + column * pixel_pitch;
  }

  template <class S>
  __device__ void start_loading(const S* map, const Tile& tile, S* to) const {
    const S* image = map + int64_t{tile.image} * map_height * map_width * map_channels;
    const int count = height * width.value * chunks.value;
    for (int item = static_cast<int>(threadIdx.x); item < count; item += static_cast<int>(blockDim.x)) {
      const int pixel = chunks.divide(item);
      const int channel = (item - pixel * chunks.value) * chunk;
      const int line = width.divide(pixel);
      const int column = pixel - line * width.value;
      const int y = (tile.top << shift) + top + line;
      const int x = (tile.left << shift) + left + column;
      const bool is_inside = y >= 0 && y < map_height && x >= 0 && x < map_width;
      start_copy(to + offset(line, column) + channel,
                 image + (is_inside ? (y * map_width + x) * map_channels + channel : 0), is_inside);
    }
  }
};

}  // namespace yoke::narrow
