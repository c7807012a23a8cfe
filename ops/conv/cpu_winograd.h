// The forward pass and the input gradient of a 3x3 convolution by Winograd: for each position,
// a product of tiles x channels in, with channels in x channels out.
#pragma once

#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"
#include "ops/conv/cpu_results.h"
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
    const int64_t panels = ceil_div(out_channels_, panel_width<T>);
    // How many tiles a thread multiplies by one panel.
    const int64_t served = std::min(tiles.count(), ceil_div(tiles.count() * panels, threads));
    streams_filter_ = served <= few_tiles && in_channels_ >= streamed_depth;
    depth_ = streams_filter_ ? streamed_depth : in_channels_;
    // Either is a whole number of register blocks. The smaller keeps 81 positions in cache.
    block_tiles_ = slots.count > winograd::filter_positions && out_channels_ % panel_width<T> == 0 ? 12 : 24;
    // Even blocks, so that none reads the whole filter for a few tiles.
    if (served <= few_tiles)
      block_tiles_ =
          std::max<int64_t>(max_block_rows, ceil_div(served, ceil_div(served, block_tiles_ * 3 / 2)));
    constexpr int64_t size = sizeof(T);
    const FilterGroups::Sizes sizes{blocks(), panels, panel_size() * size,
                                    tiles.count() * slots.count * in_channels_ * size};
    groups_ = streams_filter_ ? FilterGroups::keeping_blocks(sizes) : FilterGroups(sizes, threads);
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((scratch_size() + groups_.group_panels() * panel_size()) * sizeof(T),
                               threads_);
  }

  void run(const Launch& launch, Rows<const T> input, const T* filter, const Results<T>& results) const {
    const Inputs inputs(tiles_, input, in_grid_);
    const Outputs outputs(tiles_, results.rows, out_grid_);
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Scratch mine = carve(launch.slab<T>(task.thread), task.block);
      const Rows<T> panels{launch.slab<T>(task.thread) + scratch_size(), panel_size()};
      if (task.must_stage) {
        std::fill_n(mine.outside, in_pitch(), T{0});
        inputs.template load<Scheme, Scheme::template from_inputs<Pack<T>>>(
            mine.first, mine.count, 0, in_channels_, mine.outside, mine.inputs);
      }
      Lookahead ahead;
      for (int64_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const int64_t column = panel * panel_width<T>;
        T* packed = panels[panel - task.first_panel];
        for (int64_t in = 0; in < in_channels_; in += depth_) {
          if (task.must_pack || streams_filter_) transform_filter(filter, column, in, packed, ahead);
          ahead.clear();
          const bool is_last = in + depth_ >= in_channels_;
          if (is_last) outputs.look_ahead(mine.first, mine.count, column, columns_from(column), ahead);
          if (streams_filter_) {
            look_ahead(filter, is_last ? column + panel_width<T> : column, is_last ? 0 : in + depth_, depth_,
                       ahead);
          } else if (panel + 1 == task.end_panel) {
            // The block that this thread usually takes next.
            inputs.look_ahead(mine.first + block_tiles_, block_tiles_, 0, in_channels_, ahead);
          }
          with_block_vectors<T>(out_channels_ - column,
                                [&](auto vectors) { multiply<vectors>(mine, packed, in, ahead); });
        }
        write_outputs(mine, outputs, column, results);
      }
    });
  }

 private:
  using Inputs = winograd::TiledMap<Scheme::reads, const T>;
  using Outputs = winograd::TiledMap<Scheme::writes, T>;
  static constexpr const auto& slots = winograd::slots<Scheme>;
  static constexpr int64_t lanes = Pack<T>::width, cell = winograd::cell_size<Scheme, T>;
  static constexpr int64_t filter_part = 16;
  /// For so few, a transformed filter is not worth keeping. It is made and used a few channels at a time,
  /// which stay in cache.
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

  int64_t columns_from(int64_t column) const { return std::min(panel_width<T>, out_channels_ - column); }
  FilterLayout::Part tap_part(int tap, int64_t column, int64_t in, int64_t most) const {
    return {tap / 3, tap % 3, in, std::min(most, in_channels_ - in), column, columns_from(column)};
  }
  void look_ahead(const T* filter, int64_t column, int64_t in, int64_t most, Lookahead& ahead) const {
    for (int tap = 0; tap < 9 && column < out_channels_ && in < in_channels_; ++tap)
      filter_.look_ahead(filter, tap_part(tap, column, in, most), ahead);
  }

  /// A panel is [position][in][out], for `depth_` channels from `first` on.
  [[gnu::flatten]] void transform_filter(const T* filter, int64_t column, int64_t first, T* panel,
                                         Lookahead& ahead) const {
    const int64_t width = round_up(columns_from(column), Pack<T>::width);
    const int64_t end = std::min(first + depth_, in_channels_);
    for (int64_t in = first; in < end; in += filter_part) {
      T room[9][filter_part * panel_width<T>];
      std::array<const T*, 9> taps;
      for (int tap = 0; tap < 9; ++tap)
        taps[tap] = filter_.panel(filter, tap_part(tap, column, in, filter_part), room[tap]);
      ahead.clear();
      if (!streams_filter_) look_ahead(filter, column, in + filter_part, filter_part, ahead);
      const Rows<T> to{panel + (in - first) * width, filter_pitch()};
      const int64_t vectors = std::min(filter_part, end - in) * width / lanes;
      ahead.during(9 * vectors, [&](auto prefetch) {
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
  void multiply(const Scratch& mine, const T* panel, int64_t in, Lookahead& ahead) const {
    constexpr int height = block_rows(Vectors);
    const int64_t ins = std::min(depth_, in_channels_ - in);
    const bool is_far =
        !streams_filter_ && groups_.group_panels() * panel_size() * sizeof(T) > near_filter_bytes;
    ahead.finish_within(
        (slots.count * ceil_div(mine.count, height) - (is_far ? winograd::filter_positions : 0)) * ins);
    for (int position = 0; position < winograd::filter_positions; ++position, panel += filter_pitch()) {
      Lookahead* others = is_far ? nullptr : &ahead;
      for (int slot = slots.first[position]; slot < slots.first[position + 1]; ++slot) {
        for (int64_t tile = 0; tile < mine.count; tile += height, others = &ahead) {
          with_block_rows<Vectors>(mine.count - tile, [&](auto rows) {
            multiply_rows<Block<T, Vectors, rows>>(mine, tile * cell + slot * lanes, in, ins, panel, others);
          });
        }
      }
    }
  }

  /// Rows past the last tile hold stale values, whose results are never used. Without `ahead`, it fetches its
  /// own weights, and in such a way that they evict little.
  template <class B>
  [[gnu::noinline, gnu::flatten]] static void multiply_rows(const Scratch& mine, int64_t offset, int64_t in,
                                                            int64_t ins, const T* weights, Lookahead* ahead) {
    const auto products = [first = mine.products.data + offset](int row) { return first + row * cell; };
    B block;
    if (in > 0) block.load(products, mine.products.vector_step);
    const auto loop = [&](auto prefetch) {
      const T* inputs = mine.inputs.at(0, in) + offset;
      for (int64_t first = 0; first < ins; first += lanes, inputs += mine.inputs.vector_step) {
        const int64_t count = std::min(lanes, ins - first);
        for (int64_t k = 0; k < count; ++k, weights += B::width) {
          prefetch(first + k);
          block.add_product([&](int row) { return inputs[row * cell + k]; }, weights);
        }
      }
    };
    if (ahead != nullptr) {
      ahead->during(ins, loop);
    } else {
      loop([&](int64_t /*turn*/) {
        YOKE_UNROLL
        for (int64_t line = 0; line < B::width; line += line_size<T>)
          __builtin_prefetch(weights + 8 * B::width + line, 0, 0);
      });
    }
    block.store(products, false, mine.products.vector_step);
  }

  [[gnu::flatten]] void write_outputs(const Scratch& mine, const Outputs& outputs, int64_t column,
                                      const Results<T>& results) const {
    const bool add = results.add;
    for (int64_t tile = 0; tile < mine.count; ++tile) {
      const auto to = outputs.pixels(mine.first + tile, column, mine.outside);
      for_each_lanes<T>(columns_from(column), [&](auto group) {
        const T* products = mine.products.at(tile, group.first);
        winograd::transform<Scheme::template to_outputs<Pack<T>>, Scheme::side, Scheme::writes.size>(
            [&](size_t i) { return Pack<T>::load(products + slots.of_position[i] * lanes); },
            [&](size_t i, Pack<T> value) { group.store(to[i], add ? value + group.load(to[i]) : value); });
      });
      results.finish(to, 0, column, columns_from(column));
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
