// The filter gradient of any convolution; cpu_filter_grad.h has the overview.
//
// A chunk is a tile of output pixels, staged as a band (cpu_tiles.h). In the micro-kernel, k runs over the
// tile's pixels. The rows of a block are adjacent values of one run of a pixel's window, and the vectors are
// its dy. The scratch memory is [one panel of dy, as pixel x channel][band].
#pragma once

#include "ops/conv/cpu_filter_grad.h"

namespace yoke {

/// Sums a patch of the filter gradient tile by tile, for any convolution.
template <class T>
class DirectSums {
 public:
  Patches<T> patches;

  explicit DirectSums(const ConvShape& shape)
      : patches(shape.is_pointwise() ? Patches<T>(shape, 256, 256) : Patches<T>(shape, 64, 128)),
        tiling_(Sweep::of(shape), shape.is_pointwise() ? 96 : 128),
        is_pointwise_(shape.is_pointwise()) {}

  int64_t chunks() const { return tiling_.count(); }
  /// The band has spare room for a block that overhangs it.
  int64_t scratch_size() const {
    return dy_size() + round_up(tiling_.band_pixels() * staged_pitch(tiling_.sweep(), patches.most_ins()) +
                                    max_block_rows,
                                panel_width<T>);
  }

  void sum(const Patch& patch, int64_t first, int64_t end, Rows<const T> x, Rows<const T> dy, T* scratch,
           T* sums) const {
    const Sweep& sweep = tiling_.sweep();
    PatchWindows<T> windows;
    for (int64_t index = first; index < end; ++index) {
      const Tile tile = tiling_[index];
      // A block may read a little past its pixel, which is outside the tensor only in the last tile.
      if (is_pointwise_ && index + 1 < chunks() && patch.ins >= max_block_rows) {
        locate_in_place(tile, x, windows);
      } else {
        stage_band(sweep, tile, x, patch.ins, scratch + dy_size(), windows);
      }
      Prefetcher prefetcher;
      if (index + 1 < end) queue_prefetch_of_tile(patch, tiling_[index + 1], x, dy, prefetcher);
      for (int64_t column = 0; column < patch.outs; column += panel_width<T>) {
        with_block_vectors<T>(patch.outs - column, [&](auto vectors) {
          using B = RegisterBlock<T, vectors>;
          const T* panel = dy_panel(tile, {dy.data + column, dy.pitch},
                                    std::min(B::width, patch.outs - column), {scratch, B::width});
          const int64_t length = sweep.kernel_width * patch.ins;
          const auto multiply = [&]<int BlockRows>() {
            for (int64_t run = 0; run < sweep.kernel_height; ++run) {
              const Rows<T> run_sums = patches.tap_sums(sums, patch, column, run, 0);
              for (int64_t k = 0; k < length; k += BlockRows) {
                multiply_block<RegisterBlock<T, vectors, BlockRows>>(
                    windows.data + run * windows.row_step + k, windows.offsets.data(), tile.pixels(), panel,
                    run_sums[k], index > first, prefetcher);
              }
            }
          };
          // A stem's runs of 9 or 18 values would leave much of the usual blocks empty.
          if constexpr (B::rows == max_block_rows) {
            if (length % 9 == 0) return multiply.template operator()<9>();
          }
          multiply.template operator()<B::rows>();
        });
      }
    }
  }

 private:
  int64_t dy_size() const { return tiling_.tile_pixels() * panel_width<T>; }

  void queue_prefetch_of_tile(const Patch& patch, const Tile& tile, Rows<const T> x, Rows<const T> dy,
                              Prefetcher& prefetcher) const {
    const Sweep& sweep = tiling_.sweep();
    queue_prefetch({sweep, tile}, x, patch.ins, prefetcher);
    for (int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
      prefetcher.add<T>({dy[row * sweep.out_width + tile.column], dy.pitch}, tile.columns, patch.outs);
    }
  }

  /// The tile's `columns` of dy, packed: in `panel`, unless dy already has that layout.
  const T* dy_panel(const Tile& tile, Rows<const T> dy, int64_t columns, Rows<T> panel) const {
    if (columns == panel.pitch && dy.pitch == columns && tile.rows == 1)
      return dy[tile.row * tiling_.sweep().out_width + tile.column];
    if (columns < panel.pitch) std::fill(panel[0], panel[tile.pixels()], T{0});
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T* from = dy[(tile.row + row) * tiling_.sweep().out_width + tile.column];
      copy_pixels<T>({from, dy.pitch}, {panel[row * tile.columns], panel.pitch}, tile.columns, columns);
    }
    return panel.data;
  }

  template <class B>
  [[gnu::noinline, gnu::flatten]] static void multiply_block(const T* band, const int64_t* offsets,
                                                             int64_t pixels, const T* panel, T* sums,
                                                             bool add, Prefetcher& prefetcher) {
    B block;
    prefetcher.during(pixels, [&](auto prefetch) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel, panel += B::width) {
        prefetch(pixel);
        const T* values = band + offsets[pixel];
        block.add_product([&](int row) { return values[row]; }, panel);
      }
    });
    block.store([&](int row) { return sums + row * B::width; }, add);
  }

  Tiling tiling_;
  bool is_pointwise_;
};

}  // namespace yoke
