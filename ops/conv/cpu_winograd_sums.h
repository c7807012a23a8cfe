// The gradient of a 3x3 filter by Winograd's method; cpu_filter_grad.h has the overview.
//
// A chunk is 12 or 32 tiles. Both x and dy are transformed, and each of the filter's 36 positions has a GEMM:
//
//     totals[position] += transformed x (channels in x tiles) * transformed dy (tiles x channels out)
//
// In the micro-kernel, a row is an input channel, and k runs over the tiles and the slots of that position.
// The totals are transformed back into 9 taps only once, after the last chunk. The scratch memory is:
//
//     inputs    [vector of channels in][tile][slot][lane]       cells; see cpu_winograd_tiles.h
//     outputs   [tile][vector of channels out][slot][lane]      dy, for one panel
//     totals    [filter position][panel][channel in][channel out]
//     zeros     one pixel, which stands for every pixel beyond the map
#pragma once

#include "ops/conv/cpu_filter_grad.h"
#include "ops/conv/cpu_winograd_tiles.h"

namespace yoke {

template <class T, class Scheme>
class WinogradSums {
 public:
  Patches<T> patches;

  explicit WinogradSums(const ConvShape& shape)
      : patches(shape, 64, is_strided ? 256 : 128), tiles_(shape), shape_(shape) {}

  int64_t chunks() const { return ceil_div(tiles_.count(), chunk_tiles); }
  int64_t scratch_size() const {
    return inputs_size() + outputs_size() + winograd::filter_positions * totals_pitch() + zeros_size();
  }

  void sum(const Patch& patch, int64_t first, int64_t end, Rows<const T> x, Rows<const T> dy, T* scratch,
           T* sums) const {
    using V = Pack<T>;
    const winograd::Cells<T> inputs{.data = scratch, .tile_step = cell, .vector_step = vector_step()};
    const Rows<T> totals{scratch + inputs_size() + outputs_size(), totals_pitch()};
    T* zeros = totals[winograd::filter_positions];
    const winograd::TiledMap<Scheme::reads, const T> x_map(tiles_, x, input_grid(shape_));
    const winograd::TiledMap<Scheme::writes, const T> dy_map(tiles_, dy, output_grid(shape_));
    std::fill_n(zeros, zeros_size(), T{0});
    for (int64_t chunk = first; chunk < end; ++chunk) {
      const int64_t tile = chunk * tiles_.count() / chunks();
      const int64_t count = (chunk + 1) * tiles_.count() / chunks() - tile;
      x_map.template load<Scheme, Scheme::template from_inputs<V>>(tile, count, 0, patch.ins, zeros, inputs);
      Prefetcher prefetcher;
      x_map.queue_prefetch(tile + count, count, 0, patch.ins, prefetcher);
      dy_map.queue_prefetch(tile + count, count, 0, patch.outs, prefetcher);
      for (int64_t column = 0; column < patch.outs; column += panel_width<T>) {
        with_block_vectors<T>(patch.outs - column, [&](auto vectors) {
          using B = RegisterBlock<T, vectors>;
          const winograd::Cells<T> outputs{
              .data = scratch + inputs_size(), .tile_step = vectors * cell, .vector_step = cell};
          dy_map.template load<Scheme, Scheme::template from_outputs<V>>(
              tile, count, column, std::min(B::width, patch.outs - column), zeros, outputs);
          for (int position = 0; position < winograd::filter_positions; ++position) {
            for (int64_t in = 0; in < patch.ins; in += B::rows) {
              multiply_block<vectors>(inputs, in, outputs.data, position, count,
                                      totals[position] + column * total_rows() + in * B::width, chunk > first,
                                      prefetcher);
            }
          }
        });
      }
    }
    transform_totals(patch, totals, sums);
  }

 private:
  static constexpr const auto& slots = winograd::slots<Scheme>;
  static constexpr int64_t lanes = Pack<T>::width, cell = winograd::cell_size<Scheme, T>;
  static constexpr bool is_strided = slots.count > winograd::filter_positions;
  static constexpr int64_t chunk_tiles = is_strided ? 12 : 32;

  int64_t vector_step() const { return (chunk_tiles | 1) * cell; }
  /// The last block may overhang the channels, so both the inputs and the totals have spare room.
  int64_t total_rows() const { return patches.most_ins() + max_block_rows; }
  int64_t inputs_size() const { return ceil_div(total_rows(), lanes) * vector_step(); }
  int64_t outputs_size() const {
    return chunk_tiles * std::min(patches.most_outs(), panel_width<T>) / lanes * cell;
  }
  int64_t totals_pitch() const { return winograd::position_pitch<T>(total_rows() * patches.most_outs()); }
  int64_t zeros_size() const { return round_up(patches.most_ins(), panel_width<T>); }

  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void multiply_block(const winograd::Cells<T>& inputs, int64_t in,
                                                      const T* outputs, int position, int64_t tiles,
                                                      T* totals, bool add, Prefetcher& prefetcher) const {
    using B = RegisterBlock<T, Vectors>;
    const T* channels[B::rows];
#pragma GCC unroll 8
    for (int row = 0; row < B::rows; ++row) channels[row] = inputs.at(0, in + row);
    for (int64_t line = 0; line < B::rows * B::width; line += cache_line_size<T>) {
      __builtin_prefetch(totals + line, 1);
    }
    B block;
    const int64_t first = slots.first[position];
    const int64_t end = slots.first[position + 1];
    prefetcher.during((end - first) * tiles, [&](auto prefetch) {
      for (int64_t slot = first, turn = 0; slot < end; ++slot) {
        const T* right = outputs + slot * lanes;
        for (int64_t at = slot * lanes; at < tiles * cell; at += cell, right += Vectors * cell) {
          prefetch(turn++);
          block.add_product([&](int row) { return channels[row][at]; }, right, cell);
        }
      }
    });
    block.store([&](int row) { return totals + row * B::width; }, add);
  }

  [[gnu::flatten]] void transform_totals(const Patch& patch, Rows<T> totals, T* sums) const {
    for (int64_t column = 0; column < patch.outs; column += panel_width<T>) {
      std::array<Rows<T>, 9> taps;
      for (int tap = 0; tap < 9; ++tap) taps[tap] = patches.tap_sums(sums, patch, column, tap / 3, tap % 3);
      for (int64_t at = 0; at < patch.ins * taps[0].pitch; at += Pack<T>::width) {
        winograd::transform<Scheme::template to_filter<Pack<T>>, winograd::filter_side, 3>(
            [&](size_t i) { return Pack<T>::load(totals[i] + column * total_rows() + at); },
            [&](size_t i, Pack<T> value) { value.store(taps[i].data + at); });
      }
    }
  }

  winograd::Tiles tiles_;
  ConvShape shape_;
};

}  // namespace yoke
