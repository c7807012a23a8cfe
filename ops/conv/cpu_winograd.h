// The forward pass and the input gradient of a 3x3 convolution by Winograd: for each position,
// a product of tiles x channels in, with channels in x channels out.
#pragma once

#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"
#include "ops/conv/cpu_winograd_tiles.h"

namespace yoke {

struct WinogradSide {
  PixelGrid grid;
  int64_t channels;
};

template <class T, class Scheme>
class WinogradCorrelation {
 public:
  WinogradCorrelation(const winograd::Tiles& tiles, const WinogradSide& input, const WinogradSide& output,
                      const FilterLayout& filter, int threads)
      : tiles_(tiles),
        in_grid_(input.grid),
        out_grid_(output.grid),
        in_channels_(input.channels),
        out_channels_(output.channels),
        filter_(filter),
        threads_(threads) {
    // Either is a whole number of register blocks. The smaller keeps 81 positions in cache.
    block_tiles_ = slots.count > winograd::filter_positions && out_channels_ % panel_width<T> == 0 ? 12 : 24;
    // Even blocks, so that none reads the whole filter for a few tiles.
    if (tiles.count() <= block_tiles_ * 3 / 2) block_tiles_ = tiles.count();
    constexpr int64_t size = sizeof(T);
    groups_ = FilterGroups({blocks(), ceil_div(out_channels_, panel_width<T>), panel_size() * size,
                            tiles.count() * slots.count * in_channels_ * size},
                           threads);
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((scratch_size() + groups_.group_panels() * panel_size()) * sizeof(T),
                               threads_);
  }

  void run(const Launch& launch, Rows<const T> input, const T* filter, Rows<T> output, bool add) const {
    const Inputs inputs(tiles_, input, in_grid_);
    const Outputs outputs(tiles_, output, out_grid_);
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Scratch mine = carve(launch.slab<T>(task.thread), task.block);
      const Rows<T> panels{launch.slab<T>(task.thread) + scratch_size(), panel_size()};
      std::fill_n(mine.outside, in_pitch(), T{0});
      inputs.template load<Scheme, Scheme::template from_inputs<Pack<T>>>(
          mine.first, mine.count, 0, in_channels_, mine.outside, mine.inputs);
      // This block's outputs, and the inputs of the one that this thread usually takes next.
      Lookahead ahead;
      const int64_t first = task.first_panel * panel_width<T>;
      outputs.look_ahead(mine.first, mine.count, first,
                         std::min(task.end_panel * panel_width<T>, out_channels_) - first, ahead);
      inputs.look_ahead(mine.first + block_tiles_, block_tiles_, 0, in_channels_, ahead);
      for (int64_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const int64_t column = panel * panel_width<T>;
        T* packed = panels[panel - task.first_panel];
        for (int64_t in = 0; task.must_pack && in < in_channels_; in += filter_part)
          transform_filter(filter, column, in, packed);
        with_block_vectors<T>(out_channels_ - column,
                              [&](auto vectors) { multiply<vectors>(mine, packed, ahead); });
        write_outputs(mine, outputs, column, add);
      }
    });
  }

 private:
  using Inputs = winograd::TiledMap<Scheme::reads, const T>;
  using Outputs = winograd::TiledMap<Scheme::writes, T>;
  static constexpr const auto& slots = winograd::slots<Scheme>;
  static constexpr int64_t lanes = Pack<T>::width, cell = winograd::cell_size<Scheme, T>;
  static constexpr int64_t filter_part = 16;
  static constexpr int64_t line_size = 64 / sizeof(T);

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
  int64_t filter_pitch() const { return winograd::position_pitch<T>(in_channels_ * widest()); }
  /// For the tiles of a block, and the rows by which a register block of either height overhangs them.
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
    return {block * block_tiles_,
            std::min(block_tiles_, tiles_.count() - block * block_tiles_),
            {memory, cell, input_vector_step()},
            {memory + inputs_size(), cell, room() * cell},
            memory + inputs_size() + products_size()};
  }

  /// A panel is [position][in][out].
  [[gnu::flatten]] void transform_filter(const T* filter, int64_t column, int64_t first_in, T* panel) const {
    const int64_t columns = std::min(panel_width<T>, out_channels_ - column);
    const int64_t width = round_up(columns, Pack<T>::width);
    const int64_t ins = std::min(filter_part, in_channels_ - first_in);
    T taps[9][filter_part * panel_width<T>];
    for (int tap = 0; tap < 9; ++tap) {
      filter_.pack(filter, {tap / 3, tap % 3, first_in, ins, column, columns}, taps[tap]);
    }
    const Rows<T> to{panel + first_in * width, filter_pitch()};
    for (int64_t at = 0; at < ins * width; at += Pack<T>::width) {
      winograd::transform<Scheme::template from_filter<Pack<T>>, 3, winograd::filter_side>(
          [&](size_t i) { return Pack<T>::load(taps[i] + at); },
          [&](size_t i, Pack<T> value) { value.store(to[i] + at); });
    }
  }

  template <int Vectors>
  void multiply(const Scratch& mine, const T* panel, Lookahead& ahead) const {
    using B = Block<T, Vectors>;
    for (int position = 0; position < winograd::filter_positions; ++position, panel += filter_pitch()) {
      // The first blocks each fetch a share of the next position's filter.
      int64_t line = 0;
      for (int slot = slots.first[position]; slot < slots.first[position + 1]; ++slot) {
        for (int64_t tile = 0; tile < mine.count; tile += B::rows, line += line_size) {
          const T* next = line < B::width ? panel + filter_pitch() + line * in_channels_ : panel;
          multiply_rows<Vectors>(mine, tile * cell + slot * lanes, panel, next, ahead);
        }
      }
    }
  }

  /// Rows past the last tile hold stale values, whose results are never used.
  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void multiply_rows(const Scratch& mine, int64_t offset, const T* weights,
                                                     const T* next, Lookahead& ahead) const {
    using B = Block<T, Vectors>;
    B block;
    ahead.during(in_channels_, [&](auto prefetch) {
      const T* inputs = mine.inputs.data + offset;
      for (int64_t first = 0; first < in_channels_; first += lanes, inputs += mine.inputs.vector_step) {
        const int64_t count = std::min(lanes, in_channels_ - first);
        for (int64_t k = 0; k < count; ++k, weights += B::width, next += line_size) {
          prefetch(first + k);
          __builtin_prefetch(next, 0, 2);
          block.add_product([&](int row) { return inputs[row * cell + k]; }, weights);
        }
      }
    });
    block.store([to = mine.products.data + offset](int row) { return to + row * cell; }, false,
                mine.products.vector_step);
  }

  [[gnu::flatten]] void write_outputs(const Scratch& mine, const Outputs& outputs, int64_t column,
                                      bool add) const {
    const int64_t columns = std::min(panel_width<T>, out_channels_ - column);
    for (int64_t tile = 0; tile < mine.count; ++tile) {
      const auto to = outputs.pixels(mine.first + tile, column, mine.outside);
      for_each_lanes<T>(columns, [&](auto group) {
        const T* products = mine.products.at(tile, group.first);
        winograd::transform<Scheme::template to_outputs<Pack<T>>, Scheme::side, Scheme::writes.size>(
            [&](size_t i) { return Pack<T>::load(products + slots.of_position[i] * lanes); },
            [&](size_t i, Pack<T> value) { group.store(to[i], add ? value + group.load(to[i]) : value); });
      });
    }
  }

  winograd::Tiles tiles_;
  PixelGrid in_grid_, out_grid_;
  int64_t in_channels_, out_channels_;
  FilterLayout filter_;
  int threads_;
  int64_t block_tiles_;
  FilterGroups groups_;
};

}  // namespace yoke
