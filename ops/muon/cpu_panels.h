// Matrices in square tiles, in a layout that the GEMM micro-kernel reads with no packing.
#pragma once

#include "ops/conv/cpu_micro_kernel.h"
#include "ops/conv/cpu_tiles.h"

namespace yoke {
inline namespace HWY_NAMESPACE {

/// A matrix that is padded to whole tiles. A column of tiles is a panel, which is row-major and contiguous.
template <class T>
struct Panels {
  static constexpr int vectors = 2;
  /// Small tiles waste little on padding, and on the diagonal of a symmetric product.
  static constexpr int64_t side = int64_t{vectors} * Pack<T>::width;
  static constexpr int64_t tile_size = side * side;

  T* data;
  int64_t tiles_down;

  static int64_t tiles(int64_t length) { return ceil_div(length, side); }
  T* panel(int64_t across) const { return data + across * tiles_down * tile_size; }
  T* tile(int64_t down, int64_t across) const { return panel(across) + down * tile_size; }
  T* at(int64_t row, int64_t column) const { return panel(column / side) + row * side + column % side; }

  /// tile = left' * right, for the first `depth` rows of two panels.
  [[gnu::noinline]] static void multiply_tile(const T* left, const T* right, int64_t depth, T* tile) {
    using Block = RegisterBlock<T, vectors, std::min<int>(side, has_32_registers ? 8 : 4)>;
    // This much of both panels stays in the first-level cache while the blocks go over it.
    constexpr int64_t depth_step = 128;
    for (int64_t first = 0; first < depth; first += depth_step) {
      const int64_t end = std::min(depth, first + depth_step);
      for (int64_t top = 0; top < side; top += Block::rows) {
        Block block;
        for (int64_t k = first; k < end; ++k)
          block.add_product([&](int row) { return left[k * side + top + row]; }, right + k * side);
        block.store([&](int row) { return tile + (top + row) * side; }, first > 0);
      }
    }
  }

  static void transpose_tile(const T* from, T* to) { transpose<T>({from, side}, {to, side}, side, side); }
};

}  // namespace HWY_NAMESPACE
}  // namespace yoke
