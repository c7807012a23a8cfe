// The forward pass and the input gradient as implicit matrix products: pixels x (taps, channels in),
// times packed filter panels.
#pragma once

#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"
#include "ops/conv/cpu_results.h"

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
    const int64_t panels = ceil_div(out_channels, panel_width<T>);
    const int64_t all = sweep.out_rows() * sweep.out_width;
    const int64_t usual =
        std::clamp(std::min(tile_input_bytes / pixel_bytes, all / (threads * tasks_per_thread)), min_pixels,
                   Tiling::max_pixels);
    // Smaller tiles only to leave no thread idle.
    tiling_ =
        Tiling(sweep, std::min(usual / 24 * 24, round_up(ceil_div(all, ceil_div(threads, panels)), 24)));
    constexpr int64_t size = sizeof(T);
    groups_ = FilterGroups(
        {tiling_.count(), panels, filter.is_packed ? 0 : panel_size() * size, all * pixel_bytes}, threads);
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((packed_size() + band_size()) * sizeof(T), threads_);
  }

  void run(const Launch& launch, Rows<const T> input, const T* filter, const Results<T>& results) const {
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Rows<T> panels{launch.slab<T>(task.thread), panel_size()};
      const Tile tile = tiling_[task.block];
      Windows<T> windows;
      locate_inputs(tile, input, panels.data + packed_size(), windows);
      Destinations destinations;
      locate_outputs(tile, results.rows, destinations);
      // A thread usually goes on to the next tile.
      Lookahead ahead;
      if (task.block + 1 < tiling_.count())
        look_ahead({sweep(), tiling_[task.block + 1]}, input, in_channels_, ahead);
      for (int64_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const int64_t column = panel * panel_width<T>;
        const T* weights = filter_.is_packed ? filter + column * depth() : panels[panel - task.first_panel];
        if (task.must_pack && !filter_.is_packed) {
          filter_.pack(filter, {out_channels_, sweep().kernel_height, sweep().kernel_width, in_channels_},
                       column, panels[panel - task.first_panel]);
        }
        const std::span<T* const> pixels(destinations.data(), tile.pixels());
        with_block_vectors<T>(out_channels_ - column, [&](auto vectors) {
          multiply<vectors>(windows, pixels, weights, column, results.add, ahead);
        });
        results.finish(pixels, column, column, std::min(panel_width<T>, out_channels_ - column));
      }
    });
  }

 private:
  using Destinations = std::array<T*, Tiling::max_pixels>;
  static constexpr int64_t tasks_per_thread = 4;
  /// The vector products that a core could do while it waits for a line of memory.
  static constexpr int64_t memory_latency_products = 1000;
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
  int64_t packed_size() const { return filter_.is_packed ? 0 : groups_.group_panels() * panel_size(); }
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
    /// Lines of the next part's weights to fetch, one in each turn; null for none.
    const T* next;
  };

  template <int Vectors>
  void multiply(const Windows<T>& windows, std::span<T* const> destinations, const T* panel, int64_t column,
                bool add, Lookahead& ahead) const {
    using B = Block<T, Vectors>;
    constexpr int64_t most = panel_part_bytes / (B::width * static_cast<int64_t>(sizeof(T)));
    const int64_t pixels = std::ssize(destinations);
    const int64_t run = sweep().kernel_width * in_channels_;
    const int64_t length = ceil_div(run, ceil_div(run, most));
    const int64_t runs = length < run ? 1 : most / run;
    const bool is_far = depth() * out_channels_ * sizeof(T) > near_filter_bytes;
    for (int64_t row = 0; row < sweep().kernel_height; row += runs) {
      for (int64_t start = 0; start < run; start += length, add = true) {
        Part part{row * windows.row_step + start, std::min(runs, sweep().kernel_height - row),
                  std::min(length, run - start), panel + (row * run + start) * B::width, nullptr};
        const int64_t turns = part.runs * part.length;
        const int64_t lead = B::rows + memory_latency_products / (turns * Vectors);
        for (int64_t pixel = 0, line = 0, fetched = 0; pixel < pixels;
             pixel += B::rows, line += line_size<T>) {
          part.next = is_far && line < B::width ? part.weights + turns * (B::width + line) : nullptr;
          for (; fetched < std::min(pixels, pixel + lead); ++fetched) {
            for (int64_t at = 0; at < B::width; at += line_size<T>)
              __builtin_prefetch(destinations[fetched] + column + at, 1);
          }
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
    }
    B block;
    const T* weights = part.weights;
    const auto loop = [&](auto prefetch) {
      for (int64_t run = 0, start = 0, turn = 0; run < part.runs; ++run, start += windows.row_step) {
        for (int64_t k = start; k < start + part.length; ++k, weights += B::width) {
          prefetch(turn++);
          block.add_product([&](int row) { return inputs[row][k]; }, weights);
        }
      }
    };
    if (Vectors == max_block_vectors && part.next != nullptr) {
      loop([next = part.next](int64_t turn) { __builtin_prefetch(next + turn * line_size<T>, 0, 2); });
    } else {
      ahead.during(part.runs * part.length, loop);
    }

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
