// The forward pass and the input gradient of a 3x3 convolution by Winograd's method. The transforms are in
// cpu_winograd_transforms.h.
//
// At stride 1, each 4x4 tile of the output comes from a 6x6 patch of the input. In the transformed space, the
// 36 positions are independent, so the convolution becomes 36 small GEMMs:
//
//     6x6 patch  --from_inputs-->  inputs[position]   tiles x channels in
//                                          x
//     3x3 filter --from_filter-->  panel[position]    channels in x channels out
//                                          =
//     4x4 tile   <--to_outputs---  products[position] tiles x channels out
//
// A task is a block of tiles, usually 12 or 24, and a group of filter panels. It transforms the block's
// inputs, and for each panel it multiplies at every position and transforms the products into the output. In
// the micro-kernel, a row is a tile and k is the input channel. Everything in between stays in the thread's
// slab:
//
//     inputs     [vector of channels in][tile][slot][lane]      cells; see cpu_winograd_tiles.h
//     products   [vector of channels out][tile][slot][lane]     for one panel
//     outside    one pixel, which stands for every pixel beyond the map
//     panels     [panel][filter position][channel in][channel out]
//
// A transformed filter is four times as large as the original. A thread that has many tiles keeps its panels
// from task to task. One that has few "streams" the filter: it transforms 64 input channels at a time, just
// before use.
//
// When you change it:
// - `carve` and the sizes above it define the slab. Register blocks overhang the last tile, so the cells
//   are sized for `room()` tiles.
// - `outside` is also the sink for outputs beyond the map, so it must be zeroed before inputs are read.
// - Whether the filter streams depends on the thread count, so both ways must sum in the same order. That
//   is why `multiply_rows` resumes with `RegisterBlock::load` and does not add afterwards.
#pragma once

#include "ops/conv/cpu_epilogue.h"
#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"
#include "ops/conv/cpu_winograd_tiles.h"

namespace yoke {

/// The input or the output of a pass.
struct WinogradSide {
  PixelGrid grid;
  int64_t channels;
};

template <class T, class Scheme>
class WinogradConv {
 public:
  WinogradConv(const winograd::Tiles& tiles, const WinogradSide& input, const WinogradSide& output,
               const FilterLayout& filter, int threads)
      : tiles_(tiles),
        in_grid_(input.grid),
        out_grid_(output.grid),
        in_channels_(input.channels),
        out_channels_(output.channels),
        filter_(filter),
        threads_(threads) {
    const int64_t panels = ceil_div(out_channels_, panel_width<T>);
    // How many tiles a thread multiplies by one panel.
    const int64_t served = std::min(tiles.count(), ceil_div(tiles.count() * panels, threads));
    streams_filter_ = served <= few_tiles && in_channels_ >= streamed_depth;
    depth_ = streams_filter_ ? streamed_depth : in_channels_;
    // Both 12 and 24 tiles fill whole register blocks. With 81 positions, only 12 stay in cache.
    const bool is_strided = slots.count > winograd::filter_positions;
    block_tiles_ = is_strided && out_channels_ % panel_width<T> == 0 ? 12 : 24;
    if (served <= few_tiles) {
      // The blocks are made equal, so that no small last block reads the whole filter for a few tiles.
      const int64_t served_blocks = ceil_div(served, block_tiles_ * 3 / 2);
      block_tiles_ = std::max<int64_t>(max_block_rows, ceil_div(served, served_blocks));
    }
    constexpr int64_t size = sizeof(T);
    const FilterGroups::Sizes sizes{.blocks = blocks(),
                                    .panels = panels,
                                    .panel_bytes = panel_size() * size,
                                    .input_bytes = tiles.count() * slots.count * in_channels_ * size};
    groups_ = streams_filter_ ? FilterGroups::keeping_blocks(sizes) : FilterGroups(sizes, threads);
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((scratch_size() + groups_.group_panels() * panel_size()) * sizeof(T),
                               threads_);
  }

  void run(const Launch& launch, Rows<const T> input, const T* filter, const Epilogue<T>& epilogue) const {
    const Inputs inputs(tiles_, input, in_grid_);
    const Outputs outputs(tiles_, epilogue.output, out_grid_);
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Scratch scratch = carve(launch.slab<T>(task.thread), task.block);
      const Rows<T> panels{launch.slab<T>(task.thread) + scratch_size(), panel_size()};
      if (task.must_stage) {
        std::fill_n(scratch.outside, in_pitch(), T{0});
        inputs.template load<Scheme, Scheme::template from_inputs<Pack<T>>>(
            scratch.first, scratch.count, 0, in_channels_, scratch.outside, scratch.inputs);
      }
      Prefetcher prefetcher;
      for (int64_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const int64_t column = panel * panel_width<T>;
        T* packed = panels[panel - task.first_panel];
        for (int64_t in = 0; in < in_channels_; in += depth_) {
          if (task.must_pack || streams_filter_) transform_filter(filter, column, in, packed, prefetcher);
          prefetcher.clear();
          const bool is_last = in + depth_ >= in_channels_;
          if (is_last)
            outputs.queue_prefetch(scratch.first, scratch.count, column, columns_from(column), prefetcher);
          if (streams_filter_) {
            const int64_t next_column = is_last ? column + panel_width<T> : column;
            const int64_t next_in = is_last ? 0 : in + depth_;
            queue_prefetch(filter, next_column, next_in, depth_, prefetcher);
          } else if (panel + 1 == task.end_panel) {
            // The block that this thread usually takes next.
            inputs.queue_prefetch(scratch.first + block_tiles_, block_tiles_, 0, in_channels_, prefetcher);
          }
          with_block_vectors<T>(out_channels_ - column,
                                [&](auto vectors) { multiply<vectors>(scratch, packed, in, prefetcher); });
        }
        write_outputs(scratch, outputs, column, epilogue);
      }
    });
  }

 private:
  using Inputs = winograd::TiledMap<Scheme::reads, const T>;
  using Outputs = winograd::TiledMap<Scheme::writes, T>;
  static constexpr const auto& slots = winograd::slots<Scheme>;
  static constexpr int64_t lanes = Pack<T>::width, cell = winograd::cell_size<Scheme, T>;
  static constexpr int64_t transformed_at_once = 16;
  /// A thread with at most `few_tiles` for each panel streams the filter, `streamed_depth` channels at a
  /// time.
  static constexpr int64_t few_tiles = 36, streamed_depth = 64;

  /// One thread's memory, for `count` tiles from `first` on.
  struct Scratch {
    int64_t first, count;
    winograd::Cells<T> inputs, products;
    /// Stands for pixels beyond the map: zeros while inputs are read, and then a sink for outputs.
    T* outside;
  };

  int64_t blocks() const { return ceil_div(tiles_.count(), block_tiles_); }
  int64_t in_pitch() const { return round_up(in_channels_, Pack<T>::width); }
  int64_t widest() const { return std::min(panel_width<T>, round_up(out_channels_, Pack<T>::width)); }
  int64_t filter_pitch() const { return winograd::position_pitch<T>(depth_ * widest()); }
  /// The tiles that the scratch has room for: a block's, rounded up to register blocks of either height.
  int64_t room() const {
    return std::max(round_up(block_tiles_, block_rows(max_block_vectors)),
                    round_up(block_tiles_, max_block_rows));
  }
  int64_t inputs_size() const { return in_pitch() / lanes * input_vector_step(); }
  int64_t input_vector_step() const { return (room() | 1) * cell; }
  int64_t products_size() const { return room() * widest() / lanes * cell; }
  int64_t panel_size() const { return winograd::filter_positions * filter_pitch(); }
  int64_t scratch_size() const {
    return inputs_size() + products_size() + round_up(in_channels_, panel_width<T>);
  }
  Scratch carve(T* memory, int64_t block) const {
    return {.first = block * block_tiles_,
            .count = std::min(block_tiles_, tiles_.count() - block * block_tiles_),
            .inputs = {.data = memory, .tile_step = cell, .vector_step = input_vector_step()},
            .products = {.data = memory + inputs_size(), .tile_step = cell, .vector_step = room() * cell},
            .outside = memory + inputs_size() + products_size()};
  }

  int64_t columns_from(int64_t column) const { return std::min(panel_width<T>, out_channels_ - column); }
  FilterLayout::TapBlock tap_block(int tap, int64_t column, int64_t in, int64_t most) const {
    return {.row = tap / 3,
            .column = tap % 3,
            .in = in,
            .ins = std::min(most, in_channels_ - in),
            .out = column,
            .outs = columns_from(column)};
  }
  void queue_prefetch(const T* filter, int64_t column, int64_t in, int64_t most,
                      Prefetcher& prefetcher) const {
    for (int tap = 0; tap < 9 && column < out_channels_ && in < in_channels_; ++tap)
      filter_.queue_prefetch(filter, tap_block(tap, column, in, most), prefetcher);
  }

  /// Writes a panel as [position][in][out], for `depth_` channels from `first` on.
  [[gnu::flatten]] void transform_filter(const T* filter, int64_t column, int64_t first, T* panel,
                                         Prefetcher& prefetcher) const {
    const int64_t width = round_up(columns_from(column), Pack<T>::width);
    const int64_t end = std::min(first + depth_, in_channels_);
    for (int64_t in = first; in < end; in += transformed_at_once) {
      T buffers[9][transformed_at_once * panel_width<T>];
      std::array<const T*, 9> taps;
      for (int tap = 0; tap < 9; ++tap)
        taps[tap] = filter_.panel(filter, tap_block(tap, column, in, transformed_at_once), buffers[tap]);
      prefetcher.clear();
      if (!streams_filter_)
        queue_prefetch(filter, column, in + transformed_at_once, transformed_at_once, prefetcher);
      const Rows<T> to{panel + (in - first) * width, filter_pitch()};
      const int64_t vectors = std::min(transformed_at_once, end - in) * width / lanes;
      prefetcher.during(9 * vectors, [&](auto prefetch) {
        for (int64_t vector = 0; vector < vectors; ++vector) {
          winograd::transform<Scheme::template from_filter<Pack<T>>, 3, winograd::filter_side>(
              [&](size_t i) {
                prefetch(vector * 9 + i);
                return Pack<T>::load(taps[i] + vector * lanes);
              },
              [&](size_t i, Pack<T> value) { value.store(to[i] + vector * lanes); });
        }
      });
    }
  }

  /// Adds the products of `depth_` channels, from `in` on.
  template <int Vectors>
  void multiply(const Scratch& scratch, const T* panel, int64_t in, Prefetcher& prefetcher) const {
    constexpr int height = block_rows(Vectors);
    const int64_t ins = std::min(depth_, in_channels_ - in);
    const bool is_filter_uncached =
        !streams_filter_ && groups_.group_panels() * panel_size() * sizeof(T) > cached_filter_bytes;
    // If the filter is not in cache, the first register block at each position prefetches the weights. All
    // the other blocks work through the prefetcher's queue.
    const int64_t all_blocks = slots.count * ceil_div(scratch.count, height);
    const int64_t queue_blocks = all_blocks - (is_filter_uncached ? winograd::filter_positions : 0);
    prefetcher.finish_within(queue_blocks * ins);
    for (int position = 0; position < winograd::filter_positions; ++position, panel += filter_pitch()) {
      Prefetcher* queue = is_filter_uncached ? nullptr : &prefetcher;
      for (int slot = slots.first[position]; slot < slots.first[position + 1]; ++slot) {
        for (int64_t tile = 0; tile < scratch.count; tile += height, queue = &prefetcher) {
          with_block_rows<Vectors>(scratch.count - tile, [&](auto rows) {
            multiply_rows<RegisterBlock<T, Vectors, rows>>(scratch, tile * cell + slot * lanes, in, ins,
                                                           panel, queue);
          });
        }
      }
    }
  }

  /// Rows past the last tile hold stale values, whose results are never used. Without a `prefetcher`, the
  /// loop prefetches its own weights, with the non-temporal hint so that they evict little.
  template <class B>
  [[gnu::noinline, gnu::flatten]] static void multiply_rows(const Scratch& scratch, int64_t offset,
                                                            int64_t in, int64_t ins, const T* weights,
                                                            Prefetcher* prefetcher) {
    const auto products = [first = scratch.products.data + offset](int row) { return first + row * cell; };
    B block;
    if (in > 0) block.load(products, scratch.products.vector_step);
    const auto loop = [&](auto prefetch) {
      const T* inputs = scratch.inputs.at(0, in) + offset;
      for (int64_t first = 0; first < ins; first += lanes, inputs += scratch.inputs.vector_step) {
        const int64_t count = std::min(lanes, ins - first);
        for (int64_t k = 0; k < count; ++k, weights += B::width) {
          prefetch(first + k);
          block.add_product([&](int row) { return inputs[row * cell + k]; }, weights);
        }
      }
    };
    if (prefetcher != nullptr) {
      prefetcher->during(ins, loop);
    } else {
      loop([&](int64_t /*turn*/) {
        YOKE_UNROLL
        for (int64_t line = 0; line < B::width; line += cache_line_size<T>)
          __builtin_prefetch(weights + 8 * B::width + line, 0, 0);
      });
    }
    block.store(products, false, scratch.products.vector_step);
  }

  [[gnu::flatten]] void write_outputs(const Scratch& scratch, const Outputs& outputs, int64_t column,
                                      const Epilogue<T>& epilogue) const {
    const bool add = epilogue.add;
    for (int64_t tile = 0; tile < scratch.count; ++tile) {
      const auto to = outputs.pixels(scratch.first + tile, column, scratch.outside);
      for_each_lanes<T>(columns_from(column), [&](auto group) {
        const T* products = scratch.products.at(tile, group.first);
        winograd::transform<Scheme::template to_outputs<Pack<T>>, Scheme::side, Scheme::writes.size>(
            [&](size_t i) { return Pack<T>::load(products + slots.of_position[i] * lanes); },
            [&](size_t i, Pack<T> value) { group.store(to[i], add ? value + group.load(to[i]) : value); });
      });
      epilogue.apply(to, 0, column, columns_from(column));
    }
  }

  winograd::Tiles tiles_;
  PixelGrid in_grid_, out_grid_;
  int64_t in_channels_, out_channels_;
  FilterLayout filter_;
  int threads_;
  bool streams_filter_;
  int64_t depth_, block_tiles_;
  FilterGroups groups_;
};

}  // namespace yoke
