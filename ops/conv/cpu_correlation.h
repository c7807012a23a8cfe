// The forward pass and the input gradient as implicit matrix products: pixels x (taps, channels in),
// times packed filter panels.
#pragma once

#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"

namespace yoke {

/// Where a correlation puts output pixel (y, x): at (top + y * step, left + x * step) in maps of `height` x
/// `width`.
struct OutputLayout {
  int64_t height, width, top = 0, left = 0, step = 1;
};

template <class T>
class Correlation {
 public:
  Correlation(const Sweep& sweep, int64_t in_channels, int64_t out_channels, const FilterLayout& filter,
              const OutputLayout& output, int threads)
      : in_channels_(in_channels),
        out_channels_(out_channels),
        filter_(filter),
        output_(output),
        threads_(threads) {
    const int64_t pixel_bytes = in_channels * sweep.stride * sweep.stride * static_cast<int64_t>(sizeof(T));
    const int64_t per_task = sweep.out_rows() * sweep.out_width / (threads * tasks_per_thread);
    const int64_t pixels =
        std::clamp(std::min(tile_input_bytes / pixel_bytes, per_task), min_pixels, Tiling::max_pixels);
    tiling_ = Tiling(sweep, pixels / 24 * 24);
    constexpr int64_t size = sizeof(T);
    groups_ = FilterGroups({tiling_.count(), ceil_div(out_channels, panel_width<T>), panel_size() * size,
                            sweep.out_rows() * sweep.out_width * pixel_bytes},
                           threads);
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((packed_size() + band_size()) * sizeof(T), threads_);
  }

  void run(const Launch& launch, Rows<const T> input, const T* filter, Rows<T> output, bool add) const {
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Rows<T> panels{launch.slab<T>(task.thread), panel_size()};
      const Tile tile = tiling_[task.block];
      Windows<T> windows;
      locate_inputs(tile, input, panels.data + packed_size(), windows);
      Destinations destinations;
      locate_outputs(tile, output, destinations);
      // A thread usually goes on to the next tile.
      Lookahead ahead;
      if (task.block + 1 < tiling_.count())
        look_ahead({sweep(), tiling_[task.block + 1]}, input, in_channels_, ahead);
      for (int64_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const int64_t column = panel * panel_width<T>;
        T* packed = panels[panel - task.first_panel];
        if (task.must_pack) pack(filter, column, packed);
        with_block_vectors<T>(out_channels_ - column, [&](auto vectors) {
          multiply<vectors>(windows, tile.pixels(), packed, destinations, column, add, ahead);
        });
      }
    });
  }

 private:
  using Destinations = std::array<T*, Tiling::max_pixels>;
  static constexpr int64_t tasks_per_thread = 4;
  static constexpr int64_t min_pixels = 120;
  static constexpr int64_t tile_input_bytes = 128 << 10;
  /// How much of a panel is used for all pixels before moving on.
  static constexpr int64_t panel_part_bytes = 128 << 10;

  const Sweep& sweep() const { return tiling_.sweep(); }
  int64_t taps() const { return sweep().kernel_height * sweep().kernel_width; }
  int64_t depth() const { return taps() * in_channels_; }
  int64_t panel_size() const {
    return depth() * std::min(panel_width<T>, round_up(out_channels_, Pack<T>::width));
  }
  int64_t packed_size() const { return groups_.group_panels() * panel_size(); }
  /// Over a single unpadded row, one-pixel windows can be read where they lie.
  bool reads_in_place() const {
    return taps() == 1 && sweep().out_rows() == 1 && sweep().stride == 1 && sweep().pad_top == 0 &&
           sweep().pad_left == 0 && sweep().out_width <= sweep().width;
  }
  int64_t band_size() const {
    return reads_in_place()
               ? 0
               : round_up(tiling_.band_pixels() * staged_pitch(sweep(), in_channels_), panel_width<T>);
  }

  /// A panel is [tap][in][out].
  void pack(const T* filter, int64_t column, T* panel) const {
    const int64_t columns = std::min(panel_width<T>, out_channels_ - column);
    for (int64_t tap = 0; tap < taps(); ++tap, panel += in_channels_ * round_up(columns, Pack<T>::width)) {
      filter_.pack(filter,
                   {tap / sweep().kernel_width, tap % sweep().kernel_width, 0, in_channels_, column, columns},
                   panel);
    }
  }

  void locate_inputs(const Tile& tile, Rows<const T> input, T* band, Windows<T>& windows) const {
    if (!reads_in_place()) return stage_band(sweep(), tile, input, in_channels_, band, windows);
    locate_in_place(tile, input, windows);
  }

  void locate_outputs(const Tile& tile, Rows<T> output, Destinations& destinations) const {
    for (int64_t row = tile.row, pixel = 0; row < tile.row + tile.rows; ++row) {
      const int64_t y =
          row / sweep().out_height * output_.height + output_.top + row % sweep().out_height * output_.step;
      for (int64_t column = tile.column; column < tile.column + tile.columns; ++column) {
        destinations[pixel++] = output[y * output_.width + output_.left + column * output_.step];
      }
    }
  }

  /// Part of the depth: `runs` rows of the window, `length` values of each, from `offset` in the window.
  struct Part {
    int64_t offset, runs, length;
    const T* weights;
  };

  template <int Vectors>
  void multiply(const Windows<T>& windows, int64_t pixels, const T* panel, const Destinations& destinations,
                int64_t column, bool add, Lookahead& ahead) const {
    constexpr int64_t width = Block<T, Vectors>::width;
    constexpr int64_t most = panel_part_bytes / (width * static_cast<int64_t>(sizeof(T)));
    const int64_t run = sweep().kernel_width * in_channels_;
    const int64_t length = ceil_div(run, ceil_div(run, most));
    const int64_t runs = length < run ? 1 : most / run;
    for (int64_t row = 0; row < sweep().kernel_height; row += runs) {
      for (int64_t start = 0; start < run; start += length, add = true) {
        const Part part{row * windows.row_step + start, std::min(runs, sweep().kernel_height - row),
                        std::min(length, run - start), panel + (row * run + start) * width};
        for (int64_t pixel = 0; pixel < pixels; pixel += Block<T, Vectors>::rows) {
          multiply_block<Vectors>(windows, part, pixel, pixels - pixel, &destinations[pixel], column, add,
                                  ahead);
        }
      }
    }
  }

  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void multiply_block(const Windows<T>& windows, const Part& part,
                                                      int64_t pixel, int64_t pixels_left,
                                                      T* const* destinations, int64_t column, bool add,
                                                      Lookahead& ahead) const {
    using B = Block<T, Vectors>;
    const T* inputs[B::rows];
#pragma GCC unroll 8
    for (int row = 0; row < B::rows; ++row) {
      const int64_t inside = std::min<int64_t>(row, pixels_left - 1);
      inputs[row] = windows.data + part.offset + windows.offsets[pixel + inside];
      for (int64_t line = 0; line < B::width; line += 64 / sizeof(T)) {
        __builtin_prefetch(destinations[inside] + column + line, 1);
      }
    }
    B block;
    const T* weights = part.weights;
    ahead.during(part.runs * part.length, [&](auto prefetch) {
      for (int64_t run = 0, start = 0, turn = 0; run < part.runs; ++run, start += windows.row_step) {
        for (int64_t k = start; k < start + part.length; ++k, weights += B::width) {
          prefetch(turn++);
          block.add_product([&](int row) { return inputs[row][k]; }, weights);
        }
      }
    });

    const int64_t columns = std::min(B::width, out_channels_ - column);
    if (pixels_left >= B::rows && columns == B::width) {
      return block.store([&](int row) { return destinations[row] + column; }, add);
    }
    T edge[B::rows][B::width];
    block.store([&](int row) { return edge[row]; }, false);
    for (int64_t row = 0; row < std::min<int64_t>(B::rows, pixels_left); ++row) {
      T* to = destinations[row] + column;
      for_each_lanes<T>(columns, [&](auto lanes) {
        lanes.store(to, add ? lanes.load(edge[row]) + lanes.load(to) : lanes.load(edge[row]));
      });
    }
  }

  int64_t in_channels_, out_channels_;
  FilterLayout filter_;
  OutputLayout output_;
  int threads_;
  Tiling tiling_;
  FilterGroups groups_;
};

}  // namespace yoke
