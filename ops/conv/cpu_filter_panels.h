// Packs filters for the micro-kernel, which needs the output channels to be adjacent.
//
//     stored:  [out][tap row][tap column][in]                       (OHWI)
//     packed:  [panel][tap row][tap column][in][out within panel]
//
// A panel has `panel_width` outputs. The last may have fewer, and is padded with zeros to a whole vector.
#pragma once

#include "ops/conv/cpu_micro_kernel.h"
#include "ops/conv/cpu_tiles.h"

namespace yoke {

/// Where a convolution finds its weights: element (tap row, tap column, in, out) is at `first` plus
/// each index times its step. With other steps, the input gradient reads the same filter flipped.
struct FilterLayout {
  /// Some of the input channels of one tap, in the panel of `outs` channels from `out` on.
  struct TapBlock {
    int64_t row, column, in, ins, out, outs;
  };
  int64_t first, row_step, column_step, in_step, out_step;
  /// Whether it has been turned into panels beforehand.
  bool is_packed = false;

  static FilterLayout of(const Shape& ohwi, bool is_packed) {
    return {.first = 0,
            .row_step = ohwi[2] * ohwi[3],
            .column_step = ohwi[3],
            .in_step = 1,
            .out_step = ohwi[1] * ohwi[2] * ohwi[3],
            .is_packed = is_packed};
  }

  /// Returns the block as [in][out], with zeros after the last output up to a whole vector. Unless the filter
  /// is already packed, that is a copy in `buffer`.
  template <class T>
  const T* panel(const T* filter, const TapBlock& block, T* buffer) const {
    const T* from = locate(filter, block);
    if (is_packed) return from;
    const Rows<T> to{buffer, width<T>(block)};
    if (block.outs < to.pitch) std::fill(to[0], to[block.ins], T{0});
    if (out_step == 1) {
      copy_pixels<T>({from, in_step}, to, block.ins, block.outs);
    } else {
      transpose<T>({from, out_step}, to, block.outs, block.ins);
    }
    return buffer;
  }

  template <class T>
  void queue_prefetch(const T* filter, const TapBlock& block, Prefetcher& prefetcher) const {
    const T* from = locate(filter, block);
    if (is_packed) return prefetcher.add<T>({from, width<T>(block)}, block.ins, width<T>(block));
    if (out_step == 1) return prefetcher.add<T>({from, in_step}, block.ins, block.outs);
    prefetcher.add<T>({from, out_step}, block.outs, block.ins);
  }

  /// Writes the whole panel from output `column` on. `sides` are in OHWI order.
  template <class T>
  void pack(const T* filter, const std::array<int64_t, 4>& sides, int64_t column, T* to) const {
    const auto [outs, height, across, ins] = sides;
    for (int64_t tap = 0; tap < height * across; ++tap) {
      const TapBlock block{.row = tap / across,
                           .column = tap % across,
                           .in = 0,
                           .ins = ins,
                           .out = column,
                           .outs = std::min(panel_width<T>, outs - column)};
      panel(filter, block, to + tap * ins * width<T>(block));
    }
  }

 private:
  template <class T>
  static int64_t width(const TapBlock& block) {
    return round_up(block.outs, Pack<T>::width);
  }
  template <class T>
  const T* locate(const T* filter, const TapBlock& block) const {
    const int64_t within = block.row * row_step + block.column * column_step + block.in * in_step;
    return filter + first + block.out * out_step + within * (is_packed ? width<T>(block) : 1);
  }
};

}  // namespace yoke
